"""Webhook and chat targets: how they are doing, and a way to try them."""

from hub.history import alerts
from hub.service import Hub
from hub.web.routing import Routes
from hub.wire.alerts import DeliveryList, TrialList
from hub.wire.base import Wire

routes = Routes()


class DeliveryFilter(Wire):
    alert_id: str | None = None


@routes.add("GET", "/api/deliveries", "read")
async def list_deliveries(hub: Hub, wanted: DeliveryFilter) -> DeliveryList:
    """Each target's state, and the latest deliveries, newest first."""
    targets = hub.queries.targets()
    deliveries = await hub.queries.history(alerts.list_deliveries, wanted.alert_id)
    return DeliveryList(targets, [d for d in deliveries if wanted.alert_id in (None, d.alert_id)])


@routes.add("POST", "/api/alerts/test", "admin")
async def try_targets(hub: Hub) -> TrialList:
    """Send a test alert to each target, and say how it went."""
    return TrialList(await hub.commands.try_targets())
