FROM python:3.14-slim AS build
WORKDIR /src
COPY . .
RUN python -m venv /opt/livehub \
    && /opt/livehub/bin/pip install --no-cache-dir --requirement requirements.txt

FROM python:3.14-slim
RUN useradd --uid 10001 --user-group --no-create-home livehub \
    && install --directory --owner livehub --group livehub --mode 0700 /data
COPY --from=build /opt/livehub /opt/livehub
# PORT, since platforms set that one, and HUB_PORT would beat it.
ENV PATH=/opt/livehub/bin:$PATH HUB_HOST=0.0.0.0 PORT=8700 HUB_DATA=/data
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
VOLUME /data
EXPOSE 8700
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["sh", "-c", "no_proxy='*' python -c 'import sys, urllib.request; urllib.request.urlopen(sys.argv[1])' http://127.0.0.1:${HUB_PORT:-$PORT}/healthz"]
ENTRYPOINT ["livehub"]
CMD ["serve"]
