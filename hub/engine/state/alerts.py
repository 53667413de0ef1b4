"""Firing alerts, open incidents, and how far each target has been told of them."""

from hub.engine.records import Held
from hub.engine.state.base import Data
from hub.wire.alerts import Alert, Delivery, Incident, TargetTest


class Firing(Data):
    alert: Alert
    # The number of the change that told subscribers. Null while a silence holds it back.
    announced: int | None = None
    # Set for an alert that outlives its run, so that its rule can find it again.
    group: str | None = None
    # How many runs the hub had seen when it fired.
    run_count: int = 0


class OpenIncident(Data):
    public: Incident
    # What a new alert must share to join it. Null if none may.
    key: str | None = None
    # Its firing alerts, each with whether it is silenced. It quotes the first.
    firing: dict[str, bool] = {}
    # The latest runs that it has counted.
    runs: dict[str, None] = {}
    # The tool or model that has yet to work again, and when its error last came.
    failing: str | None = None
    failed_at: int = 0
    # As a whole, which covers its later alerts too.
    is_acknowledged: bool = False


class Progress(Data):
    through: int
    last: Delivery | None = None
    # The changes up to `through` that have yet to arrive, with the attempts made at each.
    owed: dict[int, int] = {}
    paused_until: int = 0
    address: str = ""
    # How often a retry has been asked for. The target's worker acts when this changes.
    retries: int = 0
    last_test: TargetTest | None = None
    # For a target that is told of incidents, by their ids.
    held: dict[str, Held] = {}
