"""A session's model calls, whose bounds, text and usage may each come by a different way.

Each request is one call, and its usage counts once, in whatever order hooks and logs arrive.
"""

from typing import Any

from hub.coding.dialects.output import Output, new_id
from hub.coding.dialects.state import ModelCall, UsageReport
from hub.wire import events as ev

# These programs are silent while the model thinks or writes a tool's arguments, such as a file.
_STALL_AFTER_MS = 10 * 60_000
_LATE_FACTS = ev.LlmUpdatePayload.__struct_fields__


class ModelCalls:
    def __init__(self, out: Output) -> None:
        self._out, self._session = out, out.session

    def latest(self, run_id: str | None, *, side_task: bool = False) -> ModelCall | None:
        calls = reversed(self._session.model_calls)
        return next((c for c in calls if (c.run_id, c.side_task) == (run_id, side_task)), None)

    def open_in(self, run_id: str | None, *, side_task: bool = False) -> ModelCall | None:
        call = self.latest(run_id, side_task=side_task)
        return call if call and call.open else None

    def with_message(self, message_id: str | None) -> ModelCall | None:
        calls = self._session.model_calls if message_id else ()
        return next((call for call in calls if call.message_id == message_id), None)

    def start(
        self, run_id: str, agent_id: str | None, model: str | None, provider: str | None = None
    ) -> ModelCall:
        session = self._session
        self.end(self.open_in(run_id))
        call = ModelCall(new_id(), run_id, agent_id, None if agent_id else session.prompt_id)
        session.model_calls.append(call)
        session.just_denied = False
        payload = ev.LlmStartPayload(model, provider, stall_after_ms=_STALL_AFTER_MS)
        self._emit(ev.LlmStart, call, payload)
        reports, session.early_reports = session.early_reports, []
        for report in reports:
            self.report(report)
        return call

    def start_side_task(self, run_id: str, model: str | None) -> None:
        self.end(self.open_in(run_id, side_task=True))
        call = ModelCall(new_id(), run_id, side_task=True)
        self._session.model_calls.append(call)
        self._emit(ev.LlmStart, call, ev.LlmStartPayload(model, stall_after_ms=_STALL_AFTER_MS))

    def add_text(self, call: ModelCall, text: str, *, thinking: bool = False) -> None:
        if text:
            self._emit(ev.Token, call, ev.TokenPayload(text, thinking))

    def end(self, call: ModelCall | None, **facts: Any) -> None:
        """End it with these fields of `llm_end`, or add them if it has ended already."""
        if call is None:
            return
        if call.open:
            call.open = call.streaming = False
            self._emit(ev.LlmEnd, call, ev.LlmEndPayload(**facts, provisional=True))
            return
        late = {name: facts[name] for name in _LATE_FACTS if facts.get(name)}
        if late:
            self._emit(ev.LlmUpdate, call, ev.LlmUpdatePayload(**late))

    def end_with_answer(self, run_id: str, answer: str | None) -> None:
        call = self.latest(run_id)
        if call and (call.open or not call.used_tool):
            self.end(call, content=answer)

    def abandon(self, run_id: str) -> None:
        """Its turn is ending, which interrupts an open call. No usage will come for that."""
        if call := self.open_in(run_id):
            self._session.model_calls.remove(call)

    def report(self, report: UsageReport) -> None:
        """Give the usage to the oldest call that lacks one, or keep it until that call starts."""
        whose = (report.agent_id, None if report.agent_id else report.prompt_id)
        for call in self._session.model_calls:
            if call.report_id is None and (call.agent_id, call.prompt_id) == whose:
                call.report_id = report.id
                payload = ev.LlmUpdatePayload(None, report.usage, report.cost_usd, report.model)
                self._emit(ev.LlmUpdate, call, payload)
                return
        self._session.early_reports.append(report)

    def report_text(self, report_id: str, text: str) -> None:
        for call in self._session.model_calls:
            if call.report_id == report_id:
                self._emit(ev.LlmUpdate, call, ev.LlmUpdatePayload(text))

    def add_whole(self, report: UsageReport, purpose: str | None = None) -> None:
        """A finished call that no hook told of, such as the one that names the session."""
        session, out = self._session, self._out
        if session.run_id is None:
            session.early_reports.append(report)
            return
        children = (
            child.run_id for child in session.subagents if child.agent_id == report.agent_id
        )
        run_id, key = next(children, session.run_id), new_id()
        began = max(0, out.at_ms - report.duration_ms)
        out.emit(
            ev.LlmStart, run_id, ev.LlmStartPayload(), runtime_stage_id=key, wall_clock_ms=began
        )
        # Named in its start, the small model of a side task would become the run's model.
        out.emit(
            ev.LlmUpdate, run_id, ev.LlmUpdatePayload(model=report.model), runtime_stage_id=key
        )
        end = ev.LlmEndPayload(usage=report.usage, cost_usd=report.cost_usd, stop_reason=purpose)
        out.emit(ev.LlmEnd, run_id, end, runtime_stage_id=key)

    def flush_reports(self) -> None:
        """The calls that the kept reports were waiting for will not come."""
        reports, self._session.early_reports = self._session.early_reports, []
        for report in reports:
            self.add_whole(report)

    def _emit(self, kind: Any, call: ModelCall, payload: Any) -> None:
        self._out.emit(kind, call.run_id, payload, runtime_stage_id=call.id)
