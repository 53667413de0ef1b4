"""The blocks in force, and what each source has confirmed of them."""

from hub.engine.state.base import Data
from hub.wire.blocks import Effect


class StoredBlock(Data):
    id: str
    matchers: dict[str, str]
    effect: Effect
    comment: str
    by: str
    created_at: int
    # The first version of the set that has it as it is now.
    version: int
    ends_at: int | None = None
    # The rest are for a rule's block. These matchers are a run's own names, and no patterns.
    literal: tuple[str, ...] = ()
    # The run that they came from.
    run: str | None = None
    # The ids of the firing alerts that keep it in force.
    alerts: dict[str, None] = {}


class Confirmed(Data, array_like=True):
    # None for a sender that asks the hub before each call.
    version: int | None
    enforces: tuple[str, ...]
    except_tools: tuple[str, ...]
    at: int


class BlockState(Data):
    # Counts the changes of the set.
    version: int = 0
    in_force: dict[str, StoredBlock] = {}
    # The firing alerts whose blocks went with a deleted run.
    lapsed: dict[str, None] = {}
    # For a model's short name, the fuller one that last answered to it.
    full_names: dict[str, str] = {}
