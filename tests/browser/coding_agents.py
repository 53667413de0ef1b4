"""Three invented sessions of Claude Code in one folder, for tests and for the docs' picture."""

import json

from tests.ingest.dialects.runtimes import post

LAST_WORDS = "The parser now reads both date forms, and its 14 tests pass. Shall I open a PR?"
QUESTION = {
    "question": "Which database should the tide cache use?",
    "options": [{"label": "SQLite"}, {"label": "Postgres"}],
}
EDIT = {
    "file_path": "/home/me/harbour/src/dates.py",
    "old_string": "strptime(text, ISO)",
    "new_string": "fromisoformat(text)",
}


def hook(hub, session, name, **fields):
    common = {"session_id": session, "cwd": "/home/me/harbour", "model": "claude-opus-5-6"}
    post(hub, "/hooks/claude-code", json.dumps({**common, "hook_event_name": name, **fields}))


def begin(hub, session, title, prompt, said, tool, args):
    hook(hub, session, "SessionStart")
    hook(hub, session, "UserPromptSubmit", prompt=prompt, prompt_id="p")
    hook(hub, session, "livehub.titled", message=title)
    hook(hub, session, "MessageDisplay", message_id="m", delta=said, final=True)
    hook(hub, session, "PreToolUse", tool_name=tool, tool_use_id="t", tool_input=args)
    usage = {"input_tokens": 900 * len(said), "output_tokens": 420, "cost_usd": len(said) / 220}
    fields = {"session.id": session, "prompt.id": "p", **usage}
    attributes = [{"key": key, "value": {"value": value}} for key, value in fields.items()]
    record = {"body": {"stringValue": "claude_code.api_request"}, "attributes": attributes}
    export = {"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]}
    post(hub, "/v1/logs", json.dumps(export), {"content-type": "application/json"})


def three_sessions(hub):
    prompt, said = "Find out why the sync test is flaky", "I will run it alone first."
    begin(hub, "a", "Flaky sync test", prompt, said, "Bash", {"command": "pytest tests/sync -x"})
    prompt, said = "Cache the tide tables", "Nothing is cached yet, so there is a choice to make."
    begin(hub, "b", "Tide cache", prompt, said, "AskUserQuestion", {"questions": [QUESTION]})
    prompt, said = "Accept dates with a time zone", "The format is too strict."
    begin(hub, "c", "Date parsing", prompt, said, "Edit", EDIT)
    hook(hub, "c", "PostToolUse", tool_use_id="t")
    hook(hub, "c", "PostToolBatch")
    hook(hub, "c", "Stop", last_assistant_message=LAST_WORDS)
