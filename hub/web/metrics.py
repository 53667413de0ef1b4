"""The route that Prometheus scrapes."""

from starlette.responses import Response

from hub.service import Hub
from hub.service.metrics import CONTENT_TYPE
from hub.web.routing import Routes

routes = Routes()


@routes.add("GET", "/metrics", "read", media="text/plain")
async def metrics(hub: Hub) -> Response:
    """Metrics in Prometheus's text format."""
    text = await hub.metrics.render(
        healthy=hub.problem is None,
        connections={
            "producer": hub.sockets.total(),
            "viewer": hub.live.viewers,
            "subscriber": hub.alerts.subscribers,
        },
        targets=hub.deliveries.describe(),
    )
    return Response(text, media_type=CONTENT_TYPE)
