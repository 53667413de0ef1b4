"""What an alert rule is: its options, the hooks that it may override, and how it fires.

A rule runs inside the fold, so it must be pure. It takes the time from `self.now`, and keeps what
it remembers in `self.memory`, which goes into checkpoints. It needs no care for the common cases:
firing the same alert twice, or while disabled, or about an imported run, does nothing; and an
alert resolves by itself when its call or its run ends.
"""

from functools import lru_cache, reduce
from typing import Annotated, ClassVar, Generic, Literal, Self, TypeVar, get_args

import msgspec

from hub.engine.alerts.causes import Cause, cause_of
from hub.engine.alerts.store import Alerts
from hub.engine.blocks.store import Subject
from hub.engine.control import issuing
from hub.engine.control.commands import CommandStore
from hub.engine.policy import HOUR, RuleTable, matches
from hub.engine.runs.index import RunIndex
from hub.engine.state import AnyBoundary, Call, LlmCall, Run, Source, State, ToolCall, Turn, Wait
from hub.parsing import values
from hub.parsing.decode import Json
from hub.wire.alerts import SEVERITIES, Alert, Severity
from hub.wire.base import ConflictError
from hub.wire.commands import NewCommand
from hub.wire.live import RunStatus

# The resolution of an alert that the rules, as they are now, would not raise.
RULE_CHANGED = "rule changed"

# An option's annotation holds the function that reads it from the settings file.
Duration = Annotated[int, values.duration]  # in milliseconds
PositiveDuration = Annotated[int, values.positive_duration]
Number = Annotated[float, values.number]
WholeNumber = Annotated[int, values.whole(0)]
RuleAction = Literal["cancel", "cancel_call", "pause", "block"]


class RuleOptions(msgspec.Struct, kw_only=True):
    """The keys of a `[[rules]]` table, apart from those that say where it applies."""

    enabled: Annotated[bool, values.switch] = True
    severity: Annotated[Severity, values.one_of(SEVERITIES)] = "warning"
    # The command that the hub sends to the run when the alert fires, or a block while it does.
    action: Annotated[RuleAction | None, values.one_of(get_args(RuleAction))] = None


class LastingOptions(RuleOptions, kw_only=True):
    """For a rule whose alerts outlive their runs."""

    resolve_after: PositiveDuration = HOUR


OptionsT = TypeVar("OptionsT", bound=RuleOptions)
MemoryT = TypeVar("MemoryT")


class Rule(Generic[OptionsT]):
    # The alerts' `kind`, which also names the rule in the settings.
    kind: ClassVar[str]
    defaults: OptionsT
    # Whether a `[[rules]]` table may choose by `tool`, as well as by `agent`.
    per_tool: ClassVar[bool] = False
    # Whether it may choose by `model` instead.
    per_model: ClassVar[bool] = False
    # Whether history holds all that the rule looks at, so that it can be tried on the past.
    replayable: ClassVar[bool] = True

    def __init__(
        self, state: State, runs: RunIndex, alerts: Alerts, commands: CommandStore
    ) -> None:
        self.state, self.runs, self.alerts, self.commands = state, runs, alerts, commands
        # Any change of these makes a new instance of the rule.
        self.policy = state.policy
        self.tables = [table for table in state.rule_tables() if table.values["kind"] == self.kind]
        self.options_for = lru_cache(maxsize=4096)(self._options_for)

    # Hooks for things that happen.

    def on_call_start(self, run: Run, call: Call) -> None:
        """A model call (`LlmCall`) or a tool call (`ToolCall`) has started."""

    def on_call_restated(self, run: Run, call: ToolCall) -> None:
        """A call that was only announced has had another `tool_start`, which may differ."""

    def on_output(self, run: Run, call: LlmCall) -> None:
        """A model sent `llm_progress`, its first token, or a token while its run has an alert."""

    def on_call_end(self, run: Run, call: Call) -> None:
        """A call of a live run has ended `ok` or `error`. Interrupted calls do not come here."""

    def on_usage(self, run: Run) -> None:
        """`run.totals` has changed, by a call of its own or of one of its descendants."""

    def on_cost(self, run: Run, usd: float, counted_in: Run | None = None) -> None:
        """The run has spent this much more. `counted_in` is a run that reported the same first."""

    def on_turn_start(self, run: Run, turn: Turn) -> None:
        """A turn has started."""

    def on_turn_end(self, run: Run, turn: Turn) -> None:
        """One of a live run's turns has ended."""

    def on_wait_end(self, run: Run, wait: Wait) -> None:
        """One of a live run's waits has ended."""

    def on_answers_change(self, run: Run) -> None:
        """The answer to one of the run's durable waits, or the claim on it, may have changed."""

    def on_status_change(self, run: Run, before: RunStatus) -> None:
        """The run has a new status. If it has ended, `run.end` is set."""

    def on_runs_lost(self, runs: list[Run], why: str) -> None:
        """These runs of one source have just become `lost`."""

    def on_run_quiet(self, run: Run) -> None:
        """The run has just become `lost` by its own silence, while its source is still there."""

    def on_source_connect(self, source: Source) -> None:
        """A source has opened a socket."""

    def on_your_turn_start(self, run: Run, last_words: str | None) -> None:
        """The run's agent awaits its next prompt. The run may have ended."""

    def on_your_turn_end(self, runner: str, reason: str | None) -> None:
        """That agent, in that session, no longer does."""

    def on_acknowledge(self, alert: Alert) -> None:
        """A person has acknowledged a firing alert, of any kind."""

    def on_runs_forgotten(self, ids: set[str]) -> None:
        """These runs were deleted, or have expired. Drop what the rule keeps of their text."""

    # Hooks for time passing. Give a deadline until it has been dealt with, and None from then on.

    def call_deadline(self, run: Run, call: Call) -> int | None:
        """When `on_call_deadline` is due. Asked when the call starts, resumes or first streams."""
        return None

    def on_call_deadline(self, run: Run, call: Call) -> None:
        """The call is still open at its deadline, and is not waiting for a person."""

    def run_deadline(self, run: Run) -> int | None:
        """When `on_run_deadline` is due. Asked after each batch that has more than tokens."""
        return None

    def on_run_deadline(self, run: Run) -> None:
        """The run is still live at its deadline."""

    # Hooks for a change of the rules, in the order that they are called. `old` is the instance
    # from before it. Deadlines are then asked for again.

    def differs_from(self, old: Self) -> bool:
        """The other hooks are called only if this is true."""
        return self.tables != old.tables or self.policy != old.policy

    def on_rules_change(self, old: Self) -> None:
        """Adapt what the rule remembers of the whole hub."""

    def update_call(self, run: Run, call: Call, old: Self) -> bool:
        """Adapt an open call. True if that changed it."""
        return False

    def covers(self, alert: Alert) -> bool:
        """Whether the rule is still on for what an alert is about. If not, the alert resolves."""
        tool = alert.tool_name if self.per_tool else None
        model = alert.model if self.per_model else None
        options = (self.options_for(agent, tool or "", model or "") for agent in alert.agents)
        return any(each.enabled for each in options)

    def holds(self, run: Run, alert: Alert) -> bool:
        """Whether an alert from `fire` is still past its limit. If not, it resolves."""
        return True

    def check_again(self, run: Run) -> None:
        """Fire if a live run is already past a limit that has no deadline."""

    # What hooks can use.

    @property
    def now(self) -> int:
        return self.state.now

    def options(self, run: Run, call: Call | None = None) -> OptionsT:
        """The defaults, overridden in turn by each `[[rules]]` table that matches."""
        return self.options_for(run.agent, call.name if type(call) is ToolCall else "")

    def options_of(self, table: RuleTable) -> OptionsT:
        """The defaults with this table alone, for a rule whose tables are separate limits."""
        return _with(self.defaults, table.values)

    def call_of(self, run: Run, alert: Alert) -> Call | None:
        """The call that an alert is about, if it is open."""
        return next((call for call in run.calls if call.n == alert.call), None)

    def time_for(self, call: Call) -> int:
        """The time by a call's own clock, which stands still while it waits for a person."""
        return self.now if call.paused is None else call.paused.at

    def memory(self, owner: Run | State, kind: type[MemoryT]) -> MemoryT:
        """This rule's struct for a run, or for the whole hub. It starts as `kind()`."""
        kept = owner.rule_state.get(self.kind)
        if type(kept) is not kind:
            # After a restart it is plain JSON.
            kept = owner.rule_state[self.kind] = msgspec.convert(kept or {}, kind)
        return kept

    def firing(self, run: Run, about: AnyBoundary | str | None = None) -> Alert | None:
        id = run.alerts.get(self._slot(about)) if run.alerts else None
        return None if id is None else self.state.firing[id].alert

    def fire(
        self,
        run: Run,
        message: str,
        evidence: Json,
        *,
        about: AnyBoundary | str | None = None,
        call: Call | None = None,
        threshold: float | None = None,
    ) -> None:
        """Raise an alert on a live run, unless this rule has one firing that is `about` the same.

        `about` is an open call, turn or wait, whose end resolves the alert; or any word of the
        rule's own; or nothing, for one alert per run. `call` only points people to a call.
        """
        call = call or (about if isinstance(about, Call) else None)
        if run.end is not None or self.firing(run, about):
            return
        if alert := self._alert(run, message, evidence, self.options(run, call), call, threshold):
            run.alerts[self._slot(about)] = alert.id
            self.alerts.fire(alert)

    def fire_lasting(
        self,
        run: Run,
        message: str,
        evidence: Json,
        *,
        group: str,
        resolve_after: int,
        options: OptionsT | None = None,
        cause: Cause | None = None,
        subject: Subject | None = None,
    ) -> None:
        """Raise an alert that outlives its run. `self.alerts.in_group` finds it again.

        `subject` is what `action = "block"` blocks, if that is not the run's agent.
        """
        options = options or self.options(run)
        alert = self._alert(run, message, evidence, options, subject=subject, cause=cause)
        if alert:
            self.alerts.fire(alert, group, resolve_after)

    def resolve(
        self,
        run: Run,
        resolution: str,
        about: AnyBoundary | str | None = None,
        by: str | None = None,
    ) -> None:
        self.alerts.resolve(run.alerts.pop(self._slot(about), None), resolution, by)

    def _slot(self, about: AnyBoundary | str | None) -> str:
        """The alert's key in `Run.alerts`."""
        if about is None:
            return self.kind
        return f"{self.kind}/{about}" if isinstance(about, str) else f"{self.kind}:{about.n}"

    def _options_for(self, agent: str, tool: str, model: str = "") -> OptionsT:
        own = (table.values for table in self.tables)
        applying = (table for table in own if applies(table, agent, tool, model))
        return reduce(_with, applying, self.defaults)

    def _act(self, run: Run, new: NewCommand) -> tuple[str, str | None]:
        """A sentence that says what came of a rule's action, and the command's id."""
        try:
            if run.end is not None:
                raise ConflictError("the run has ended")
            if new.action == "cancel_call" and new.tool_call_id is None:
                raise ConflictError("the alert is about no tool call")
            command = issuing.issue(self.commands, run, new, f"rule:{self.kind}")
        except ConflictError as error:
            return f"The rule could not send {new.action}, because {error}.", None
        return f"The rule has sent {new.action}.", command.id

    def block(self, alert_id: str, run: Run, subject: Subject) -> tuple[str, str | None]:
        """A sentence that says what came of blocking an alert's subject, and the block's id."""
        try:
            if run.status == "failed" and run.had_denial:
                # Or the runs that a block makes fail would keep it in force for ever.
                raise ConflictError("the run failed after a call was denied")
            block = self.alerts.blocks.add_for_alert(alert_id, self.kind, run.id, subject)
        except ConflictError as error:
            return f"The rule has set no block, because {error}.", None
        return "The rule has blocked further calls.", block.id

    def _alert(
        self,
        run: Run,
        message: str,
        evidence: Json,
        options: OptionsT,
        call: Call | None = None,
        threshold: float | None = None,
        subject: Subject | None = None,
        cause: Cause | None = None,
    ) -> Alert | None:
        tool = call if isinstance(call, ToolCall) else None
        if run.imported or not options.enabled:
            return None
        id = self.alerts.next_id()
        if options.action == "block":
            did, block = self.block(id, run, subject or _subject_of(run, call))
            message = f"{message} {did}"
            evidence = evidence | {"action": options.action, "blockId": block}
        elif options.action is not None:
            did, command = self._act(
                run, NewCommand(options.action, tool.call_id if tool else None)
            )
            message = f"{message} {did}"
            evidence = evidence | {"action": options.action, "commandId": command}
        return Alert(
            id=id,
            kind=self.kind,
            severity=options.severity,
            message=message,
            fired_at_ms=self.now,
            source=run.host,
            agent=run.agent,
            session_id=run.session_id,
            title=run.name,
            run_id=run.run_id,
            run=run.id,
            link=f"runs/{run.id}",
            call=call.n if call else None,
            tool_call_id=tool.call_id if tool else None,
            threshold_ms=threshold,
            evidence=evidence,
            **msgspec.structs.asdict(cause or cause_of(call)),
        )


def _subject_of(run: Run, call: Call | None) -> Subject:
    names = {"agent": run.agent}
    if isinstance(call, ToolCall):
        names["toolName"] = call.name
    elif call is not None and call.model:
        names["model"] = call.model
    return Subject(names)


def applies(table: Json, agent: str, tool: str, model: str) -> bool:
    """A table that chooses tools is about no model, even with `*`, and the other way round."""
    if (model and "tool" in table) or (tool and "model" in table):
        return False
    names = {"agent": agent, "tool": tool, "model": model}
    return all(matches(table.get(key, "*"), name) for key, name in names.items())


def _with(options: OptionsT, table: Json) -> OptionsT:
    given = {name: table[name] for name in options.__struct_fields__ if name in table}
    return msgspec.structs.replace(options, **given)
