"""The settings and the nginx block of docs/guides/deploy.md, made to run on loopback."""

import contextlib
import re
import socket
import subprocess

from hub.testing import Hub
from tests.support import PATIENCE, ROOT

_NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
    access_log off;
    client_body_temp_path t1; proxy_temp_path t2; fastcgi_temp_path t3;
    uwsgi_temp_path t4; scgi_temp_path t5;
    {server}
}}
"""


def example(language, replacements):
    """The guide's first block in a language. Each text to replace must be in it."""
    guide = (ROOT / "docs/guides/deploy.md").read_text(encoding="utf-8")
    text = re.search(rf"```{language}\n(.*?)```", guide, re.S)[1]
    for old, new in replacements.items():
        assert old in text, old
        text = text.replace(old, str(new))
    return text


def location(prefix, upstream):
    block = example("nginx", {"location /": f"location {prefix}/"})
    return re.search(r"location .*?}", block, re.S)[0].replace("http://127.0.0.1:8700/", upstream)


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def running_nginx(program, folder, port, server):
    (folder / "nginx.conf").write_text(_NGINX.format(server=server))
    with subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            Hub.wait_for(lambda: accepts(port), PATIENCE)
            yield
        finally:
            process.terminate()
