"""All that the engine remembers, as plain data: a checkpoint is `State`, encoded.

Checkpoints are stored, so a new field needs a default. To rename a class or a field, or to move a
field, takes a new version in `checkpoints.py`, with a step in `upgrades/state.py`.
"""

from hub.engine.state.alerts import Firing, OpenIncident, Progress
from hub.engine.state.base import Data, Moment, join_key, keepable, trim
from hub.engine.state.blocks import BlockState, Confirmed, StoredBlock
from hub.engine.state.boundaries import (
    WHOLE_RUN,
    AnyBoundary,
    Boundary,
    Call,
    End,
    LlmCall,
    Stray,
    Text,
    ToolCall,
    Turn,
    Wait,
)
from hub.engine.state.root import (
    Counters,
    ExportProgress,
    Response,
    Samples,
    SignOuts,
    State,
    TimerKey,
    Unknown,
)
from hub.engine.state.runs import ERROR_CHARS, Link, Run, Source, Totals

__all__ = [
    "ERROR_CHARS",
    "WHOLE_RUN",
    "AnyBoundary",
    "BlockState",
    "Boundary",
    "Call",
    "Confirmed",
    "Counters",
    "Data",
    "End",
    "ExportProgress",
    "Firing",
    "Link",
    "LlmCall",
    "Moment",
    "OpenIncident",
    "Progress",
    "Response",
    "Run",
    "Samples",
    "SignOuts",
    "Source",
    "State",
    "StoredBlock",
    "Stray",
    "Text",
    "TimerKey",
    "ToolCall",
    "Totals",
    "Turn",
    "Unknown",
    "Wait",
    "join_key",
    "keepable",
    "trim",
]
