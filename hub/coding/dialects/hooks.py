"""What the four programs' routes share: the payload, the saved session, and the relay's reports."""

import re
import time
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, NamedTuple

import msgspec
from starlette.responses import Response

from hub.coding.dialects.answers import Answers
from hub.coding.dialects.output import Output
from hub.coding.dialects.state import Call, Session
from hub.coding.dialects.tool_calls import has_input
from hub.coding.dialects.tracker import Tracker
from hub.coding.relay import reports as relay
from hub.ingest.dialects.base import Dialect, json_response, state_key
from hub.ingest.dialects.webhook import read_payload
from hub.ingest.frame import Numbering
from hub.parsing.decode import Json, optional_text
from hub.relay.blocks import CAN_ASK, MAX_FOLDER_CHARS, project_folder
from hub.wire.base import Count, InvalidInputError, Name, Problem, Wire
from hub.wire.blocks import Confirmation
from hub.wire.events import Event

Mask = Callable[[str], str]

# With control, these hooks have `livehub_blocks`. A session may be resumed without.
_SAY_IF_BLOCKS_HOLD = ("SessionStart", "PreToolUse", "BeforeTool", "message.updated")
_REPLY_SECONDS = 0.25


class Hook(msgspec.Struct):
    """One payload of any of the programs. What varies between versions is taken as it comes."""

    session_id: Name
    hook_event_name: Name
    cwd: str | None = None
    transcript_path: str | None = None
    agent_id: str | None = None
    agent_type: str | None = None
    prompt_id: Any = None
    prompt: Any = None
    model: Any = None
    tool_name: str | None = None
    tool_use_id: str | None = None
    tool_input: Any = None
    tool_response: Any = None
    duration_ms: Any = None
    error: Any = None
    notification_type: Any = None
    message: Any = None
    last_assistant_message: Any = None
    reason: Any = None
    command: Any = None
    action: Any = None
    wait_id: Any = None
    command_id: Any = None
    # The hook adds these: that it obeys blocks, and why it has refused this call.
    livehub_blocks: Any = None
    livehub_refusal: Any = None

    @property
    def required_tool_name(self) -> str:
        if not self.tool_name:
            raise InvalidInputError(f"tool_name is required in {self.hook_event_name}")
        return self.tool_name


class LogRecord(NamedTuple):
    name: str
    session_id: str
    attributes: Json


class RelayQuery(Wire):
    """A relay says which payload this is, when its hook ran, and when it was sent."""

    id: Annotated[str, msgspec.Meta(max_length=64)] | None = None
    at_ms: Count | None = None
    sent_at_ms: Count | None = None
    # The version of the blocks that it has saved.
    blocks: Annotated[str, msgspec.Meta(max_length=64)] | None = None


class CodingAgent(Dialect):
    """A subclass is one program's mapping: `take_hook`, and `take_log` if its logs add anything.

    An agent waits for the answer and would act on anything that it says, so it always gets a quick,
    empty 200. An operator finds refusals under `/api/sources`.
    """

    query_type = RelayQuery
    takes: ClassVar[Any] = Hook
    gives = None
    # What the names of its log records start with.
    log_prefix: ClassVar[str]
    # The tools that its model's provider runs, which no hook can refuse.
    hosted_tools: ClassVar[tuple[str, ...]] = ()

    @staticmethod
    def take_hook(tracker: Tracker, hook: Any) -> None:
        raise NotImplementedError

    @staticmethod
    def take_log(tracker: Tracker, record: LogRecord) -> None:
        raise NotImplementedError

    @classmethod
    def read_hook(cls, data: bytes) -> Hook | None:
        """None for a payload that is about no session."""
        hook: Hook = read_payload(data, cls.takes)
        return hook

    @classmethod
    def translate_hook(
        cls, hook: Hook, session: Session, at_ms: int, mask: Mask, *, relayed: bool
    ) -> list[Event]:
        """The hook's events. Updates `session`."""
        folder = None if session.agent else project_folder(hook.cwd, hook.transcript_path)
        if folder:
            session.agent = folder.rpartition("/")[2]
            session.folder = mask(folder)[-MAX_FOLDER_CHARS:]
        session.has_all_hooks |= relayed or hook.hook_event_name == "SessionStart"
        tracker = Tracker(Output(cls.name, hook.session_id, session, at_ms), mask, relayed=relayed)
        if hook.hook_event_name == "SessionEnd":
            tracker.leave(optional_text(hook.reason))
        elif hook.hook_event_name.startswith("livehub."):
            _take_observation(tracker, hook)
        else:
            cls.take_hook(tracker, hook)
        _note_blocks(tracker, hook)
        tracker.end_finished_runs()
        session.trim()
        return tracker.out.events

    @classmethod
    def translate_log(
        cls, record: LogRecord, session: Session, at_ms: int, mask: Mask
    ) -> list[Event]:
        session.has_logs = True
        tracker = Tracker(Output(cls.name, record.session_id, session, at_ms), mask)
        cls.take_log(tracker, record)
        session.trim()
        return tracker.out.events

    async def receive(self, data: bytes) -> None:
        query: RelayQuery = self.query
        at_ms = query.at_ms or now_ms()
        hook = await self.hub.offload(len(data), self.read_hook, data)
        if hook is None:
            return
        key = state_key(self.name, hook.session_id)
        async with self.hold({key: Session}) as saved:
            session: Session = saved[key] or Session()
            if query.id in session.relay_ids:
                return

            def translate(hook: Hook) -> list[Event]:
                mask = self.hub.cleaner.text
                out = Output(self.name, hook.session_id, session, at_ms)
                if _is_from_new_relay(session, query.id):
                    # The hooks that the last relay held have gone with it.
                    for call in session.calls:
                        Answers(out).withdraw(call)
                own = self.translate_hook(hook, session, at_ms, mask, relayed=bool(query.id))
                return out.events + own

            frame = await self.parse(len(data), [hook], translate)
            blocks = self._confirmation(hook, session)
            frame.numbering = Numbering(sent_at_ms=query.sent_at_ms, blocks=blocks)
            if hook.hook_event_name != relay.HEARTBEAT:
                session.relay_ids += [query.id] if query.id else []
                await self.commit(frame, len(data), {key: session})
            elif frame.events:
                await self.commit(frame, len(data))

    def _confirmation(self, hook: Hook, session: Session) -> Confirmation:
        """Every session speaks for itself, since all of a program's share one source."""
        enforces = ("deny_tool", "ask_tool") if self.name in CAN_ASK else ("deny_tool",)
        return Confirmation(
            version=self.query.blocks or "",
            enforces=enforces if session.obeys_blocks else (),
            except_tools=self.hosted_tools,
            sender=hook.session_id,
            left=hook.hook_event_name in ("SessionEnd", relay.EXITED),
        )

    @property
    def reply_within(self) -> float | None:  # type: ignore[override]
        """No agent waits for a relay, which must know that a payload has been stored."""
        return None if self.query.id else _REPLY_SECONDS

    def reply(self) -> Response:
        return Response()

    def error_reply(self, status: int, message: str) -> Response:
        return json_response(Problem(message), status) if self.query.id else Response()


def _is_from_new_relay(session: Session, id: str | None) -> bool:
    """A relay's ids are a word of its own, a hyphen and a count."""
    if not id or not session.relay_ids:
        return False
    return id.rpartition("-")[0] != session.relay_ids[-1].rpartition("-")[0]


def now_ms() -> int:
    return time.time_ns() // 10**6


def count(value: Any) -> int:
    """A number of tokens or milliseconds, which logs may send as text. Anything else is 0."""
    if isinstance(value, str) and re.fullmatch(r"[0-9]{1,14}", value):
        return int(value)
    return int(value) if type(value) in (int, float) and 0 <= value < 2**46 else 0


def short_id(value: Any) -> str | None:
    """An id or a name as text that is small enough to save."""
    return str(value)[:100] if value else None


def ask_permission(tracker: Tracker, hook: Hook) -> None:
    """`PermissionRequest`, as Claude Code and Codex send it: without the id of its call."""
    tools, args, wait_id = tracker.tools, hook.tool_input, short_id(hook.wait_id)
    calls = tools.alike(tracker.working_run(hook.agent_id), hook.tool_name, args)
    if wait_id and hook.tool_name == "AskUserQuestion":
        # Its wait began with the call, and must begin again under the id that the relay knows.
        if call := next((call for call in calls if not call.held), None):
            tools.ask_questions(call, args, wait_id)
    elif call := next((call for call in calls if not call.waiting), None):
        is_reported = tracker.session.has_logs or tracker.watches(call)
        tools.ask_permission(call, args, grant_is_reported=is_reported, wait_id=wait_id)
    elif not calls and not hook.agent_id:
        tracker.start_prompting(f"Permission to use {hook.tool_name or 'a tool'}", ask="approval")
    # Where the call was only guessed, a person would approve one thing and another would run.
    if wait_id and call and call.waiting and has_input(call, args):
        tools.answers.offer(call)


def stop_subagent(tracker: Tracker, hook: Hook) -> None:
    if child := tracker.subagent(hook.agent_id):
        tracker.end_subagent(child, "completed", optional_text(hook.last_assistant_message))


def _note_blocks(tracker: Tracker, hook: Hook) -> None:
    session = tracker.session
    if hook.livehub_blocks or hook.hook_event_name in _SAY_IF_BLOCKS_HOLD:
        session.obeys_blocks = hook.livehub_blocks is True
    if refusal := optional_text(hook.livehub_refusal):
        # Gemini CLI gives its calls no ids, and this hook has just started the latest.
        id = hook.tool_use_id or (session.calls[-1].id if session.calls else None)
        if call := tracker.tools.find(id):
            tracker.tools.deny(call, refusal)


def _take_hold(tracker: Tracker, hook: Hook) -> None:
    answers, command_id = tracker.tools.answers, short_id(hook.command_id)
    wait_id, error = short_id(hook.wait_id), optional_text(hook.error)
    call = tracker.tools.with_wait(wait_id)
    if call is None:
        # opencode's hold comes through a process of its own, and may overtake its request.
        tracker.session.first_sight(str(hook.hook_event_name), wait_id or "")
    elif hook.hook_event_name == relay.HELD:
        answers.offer(call)
    elif hook.hook_event_name == relay.RELEASED:
        answers.withdraw(call)
    elif command_id and error:
        answers.refuse(call, command_id, error)
    elif command_id:
        answers.expect(call, command_id, short_id(hook.action) or "", optional_text(hook.message))


def _call_with_command(tracker: Tracker, command: Any, *, watched: bool) -> Call | None:
    return next((c for c in tracker.tools.with_command(command) if c.watched == watched), None)


def _take_observation(tracker: Tracker, hook: Hook) -> None:
    tools = tracker.tools
    match hook.hook_event_name:
        case relay.HEARTBEAT:
            tracker.heartbeat()
        case relay.EXITED:
            tracker.leave(killed=True)
        case relay.IDLE:
            tracker.at_prompt(optional_text(hook.last_assistant_message))
        case relay.CANCELLED:
            tracker.interrupt(denies=True)
        case relay.FAILED:
            tracker.fail(optional_text(hook.error))
        case relay.TITLED:
            tracker.set_title(optional_text(hook.message) or "")
        case relay.GRANTED:
            for asked in [call for call in tracker.session.calls if call.waiting]:
                # A prompt also goes when the hub denies it or answers it.
                if asked.answer is None or asked.answer.action == "approve":
                    tools.grant(asked)
        case relay.HELD | relay.RELEASED | relay.ANSWERED:
            _take_hold(tracker, hook)
        case relay.COMMAND_STARTED:
            if call := _call_with_command(tracker, hook.command, watched=False):
                call.watched = True
                tools.grant(call)
        case relay.COMMAND_EXITED:
            if call := _call_with_command(tracker, hook.command, watched=True):
                call.watched = False
                # A call in the foreground, or one with a task's id, gets its end from a hook.
                if call.background and call.task_id is None:
                    tracker.end_background_call(call)
