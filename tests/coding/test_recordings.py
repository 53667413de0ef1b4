"""Every recording of a real coding agent, played with a slow threshold of five seconds."""

import pytest

from tests.coding.replay import PROGRAMS, RECORDINGS, Replay, outline, recording
from tests.engine.bench import HOUR, MINUTE, SECOND

PLAIN = "completed: model"
BASH = "completed: model, Bash, model"
DENIED = "completed: model, Bash denied, model"
HELPED = "completed: model, Agent, model, model"
SHELL = "completed: model, run_shell_command, model"
TURN, SLOW = "your_turn", "tool_slow"

# Each recording's runs as they are at its end, and the alerts that fired on the way.
ANSWERS = {
    "claude-code/api-error": (["failed: model error", PLAIN], ["run_failed", TURN]),
    "claude-code/askuser": (["completed: model, AskUserQuestion, model"], [TURN]),
    "claude-code/background": ([f"{BASH}, model"], [TURN, TURN]),
    "claude-code/compact-clear": ([BASH, PLAIN], [TURN, TURN]),
    "claude-code/denied": (["cancelled: model, Bash denied", PLAIN], [TURN]),
    "claude-code/denied-with-comment": ([DENIED], [TURN]),
    "claude-code/escape-model": (["cancelled: model interrupted"] * 2, []),
    "claude-code/escape-tool": (["cancelled: model, Bash interrupted", PLAIN], [TURN]),
    "claude-code/fail": (["completed: model, Bash error, model"], [TURN]),
    "claude-code/granted-hang": ([BASH], ["input_needed", TURN]),
    "claude-code/hang": ([BASH], [SLOW, TURN]),
    "claude-code/headless": ([BASH], [TURN]),
    "claude-code/headless-ask": ([DENIED], [TURN]),
    "claude-code/headless-two": (
        ["completed: model, Agent, Agent, model", BASH, DENIED],
        [SLOW, TURN],
    ),
    "claude-code/hook-allow": ([BASH], ["input_needed", TURN]),
    "claude-code/hook-answer": (["completed: model, AskUserQuestion, model"], [TURN]),
    "claude-code/hook-deny": ([DENIED], [TURN]),
    "claude-code/hook-deny-interrupt": (["cancelled: model, Bash denied"], []),
    "claude-code/hook-race-no": (["cancelled: model, Bash denied"], []),
    "claude-code/hook-race-yes": (["cancelled: model, Bash interrupted"], []),
    "claude-code/hook-timeout": ([BASH], [TURN]),
    "claude-code/idle": ([PLAIN], [TURN]),
    "claude-code/invalid-input": (
        ["completed: model, Edit error, model, Read error, model"],
        [TURN],
    ),
    "claude-code/kill9": (["running: model, Bash open"], []),
    "claude-code/mcp-question": (["idle: model, mcp__harbour__book, model"], [TURN]),
    "claude-code/otel-to-hub": ([BASH], [TURN]),
    "claude-code/parallel": (["completed: model, Read, Bash, Bash, model"], [TURN]),
    "claude-code/parallel-reads": (["completed: model, Bash, Read, Read, model"], [TURN]),
    "claude-code/plain": ([PLAIN], [TURN]),
    "claude-code/posttool-stop": (["cancelled: model, Bash"], []),
    # Only a relay can tell that another hook ended this turn.
    "claude-code/pretool-deny-stop": (["cancelled: model, Bash interrupted"], [SLOW]),
    "claude-code/pretool-deny": ([DENIED], [TURN]),
    "claude-code/pretool-stop": (["cancelled: model, Bash"], []),
    "claude-code/queued-prompt": ([BASH], [SLOW, TURN]),
    "claude-code/rule-denied": ([DENIED], [TURN]),
    "claude-code/stop-block": (["completed: model, model, Bash, model"], [TURN, TURN]),
    "claude-code/streaming": ([BASH], [TURN]),
    "claude-code/subagent": ([HELPED, BASH], [TURN]),
    "claude-code/subagent-background": ([HELPED, BASH], [SLOW, TURN]),
    "claude-code/subagent-killed": (
        [
            "completed: model, Agent error, model, model",
            "cancelled: model, Bash interrupted",
            PLAIN,
        ],
        [TURN, TURN],
    ),
    "claude-code/subagent-two": (
        ["completed: model, Agent, Agent, model, model, model", BASH, BASH],
        [SLOW, TURN],
    ),
    "claude-code/terminal-closed": (["cancelled: model, Bash interrupted"], []),
    "claude-code/tool-timeout": ([f"{BASH}, model"], [SLOW, TURN, TURN]),
    "claude-code/two-sessions": ([BASH, BASH], [SLOW, TURN, TURN]),
    "claude-code/with-traces": ([BASH], [TURN]),
    "codex/api-error": (["failed: model error"], ["run_failed"]),
    # With neither a relay nor logs, a denial looks like an approval and then Escape.
    "codex/denied": (["cancelled: model, Bash interrupted"], []),
    "codex/exec-hooks": ([BASH], [TURN]),
    # Its hook gives no exit code.
    "codex/fail": ([BASH], [TURN]),
    "codex/granted": ([BASH], [TURN]),
    "codex/hook-allow": ([BASH], [TURN]),
    "codex/hook-deny": ([DENIED], [TURN]),
    "codex/long-command": (["completed: model, Bash interrupted, model"], [SLOW, TURN]),
    "codex/long-command-polled": ([f"{BASH}, model"], [SLOW, TURN]),
    "codex/posttool-stop": ([BASH], [TURN]),
    "codex/premodel-stop": ([BASH], [TURN]),
    "codex/pretool-deny": ([DENIED], [TURN]),
    "codex/pretool-stop": ([BASH], [TURN]),
    "codex/tool": ([BASH], [TURN]),
    "gemini-cli/cancels-and-error": (
        [
            "interrupted: model, run_shell_command interrupted",
            "interrupted: model interrupted",
            "failed: model error",
            "cancelled: model, run_shell_command interrupted",
        ],
        ["run_failed", SLOW],
    ),
    "gemini-cli/denied": (["cancelled: model, run_shell_command interrupted"], []),
    "gemini-cli/fail": (["completed: model, run_shell_command error, model"], [SLOW, TURN]),
    "gemini-cli/granted": ([SHELL], [TURN]),
    "gemini-cli/hook-allow": ([SHELL], [SLOW, TURN]),
    "gemini-cli/hook-deny": (["completed: model, run_shell_command denied, model"], [TURN]),
    "gemini-cli/hook-stop": (["cancelled: model, run_shell_command interrupted"], [SLOW]),
    "gemini-cli/stream-json": ([SHELL], [TURN]),
    "opencode/denied": (["cancelled: model, bash denied"], []),
    "opencode/escape-tool": (["cancelled: model, bash interrupted"], []),
    "opencode/granted": (["completed: model, bash, model"], [TURN]),
    "opencode/plugin-abort": (["cancelled: model, bash interrupted"], []),
    "opencode/plugin-allow": (["completed: model, bash, model"], [TURN]),
    "opencode/plugin-reject": (["cancelled: model, bash denied"], []),
    "opencode/plugin-throw": (["completed: model, bash error, model"], [TURN]),
    "opencode/run-json": (["running: model, bash, model open"], []),
    "opencode/subagent-question-error": (
        [
            "completed: model, task, model",
            "completed: model, bash, model",
            "completed: model, question, model",
            "failed: model error",
        ],
        [TURN, TURN, "run_failed"],
    ),
}


def test_every_recording_has_an_answer():
    files = [file for name in PROGRAMS for file in (RECORDINGS / name).glob("*.jsonl")]
    names = {f"{file.parent.name}/{file.stem}" for file in files if ".otlp" not in file.name}
    assert names == set(ANSWERS)


@pytest.mark.parametrize("name", ANSWERS)
def test_a_recording_gives_its_runs_and_alerts(name):
    replay = Replay(name).play()
    assert ([outline(run) for run in replay.runs], replay.fired()) == ANSWERS[name]
    assert not any("<task-notification>" in (run["prompt"] or "") for run in replay.runs)
    assert {run["agent"] for run in replay.runs} == {"project"}
    replay.hook("SessionEnd")
    assert replay.bench.engine.state.runs == {}
    assert set(replay.firing()) <= {"run_failed"}


def test_a_command_that_timed_out_keeps_its_alert_and_teaches_nothing():
    replay = Replay("claude-code/tool-timeout").play(30_000)
    assert (replay.open_tools(), replay.firing()) == ([("executing", True)], [SLOW, TURN])
    replay.play(30_200)
    assert (replay.open_tools(), replay.firing()) == ([], [])
    assert replay.play().run["calls"][1]["durationMs"] == 30_099 - 4315
    assert replay.bench.engine.state.samples == {}


def test_a_command_in_the_background_is_live_and_never_slow():
    replay = Replay("claude-code/background").play(18_000)
    assert (replay.statuses(), replay.open_tools()) == (["running"], [("executing", True)])
    assert replay.live()["tools"][0]["thresholdMs"] is None
    assert "exit code 0" in replay.play().run["calls"][1]["result"]
    assert replay.bench.engine.state.samples == {}


def test_a_new_prompt_leaves_a_background_command_with_the_run_that_began_it():
    replay = Replay("claude-code/background").play(6000)
    replay.hook("UserPromptSubmit", prompt="Meanwhile", prompt_id="2")
    replay.hook("Interrupt")
    assert (replay.statuses(), replay.open_tools()) == (
        ["running", "cancelled"],
        [("executing", True)],
    )
    assert replay.play().statuses() == ["completed", "cancelled"]
    assert replay.runs[0]["output"] == "Noted."


def test_a_task_that_the_agent_stops_ends_when_it_is_no_longer_listed():
    replay = Replay("claude-code/background").play(6000)
    replay.hook("UserPromptSubmit", prompt="Stop it", prompt_id="2")
    replay.hook("Stop", background_tasks=[])
    assert replay.statuses() == ["completed", "idle"]


def test_a_queued_prompt_joins_the_run_and_hides_no_hang():
    replay = Replay("claude-code/queued-prompt").play(15_000)
    assert (replay.open_tools(), replay.firing()) == ([("executing", False)], [SLOW])
    turns = [(turn["userPrompt"], turn["outcome"]) for turn in replay.play().spans("turn")]
    assert turns == [("[hang] When is high tide?", "ok"), ("Also check the moon", "ok")]


@pytest.mark.parametrize(
    ("name", "at_ms"),
    [
        ("claude-code/escape-tool", 5317),
        ("claude-code/escape-model", 7076),
        ("claude-code/denied", 12_603),
        ("codex/denied", 3132),
        ("opencode/escape-tool", 65_394),
    ],
)
def test_an_interrupt_cancels_at_once(name, at_ms):
    replay = Replay(name).play(at_ms)
    assert replay.statuses() == ["cancelled"]
    replay.bench.advance(2 * HOUR)
    assert replay.fired() == []


@pytest.mark.parametrize(
    ("name", "at_ms"),
    [("rule-denied", 5785), ("pretool-deny", 4692), ("denied-with-comment", 6790)],
)
def test_a_denied_call_ends_with_its_batch(name, at_ms):
    replay = Replay(f"claude-code/{name}").play(at_ms)
    assert outline(replay.run) == "running: model, Bash denied, model open"


def test_a_call_with_invalid_input_has_its_error():
    edit = Replay("claude-code/invalid-input").play().spans("tool")[0]
    assert edit["error"].startswith("String to replace not found")
    assert edit["args"]["old_string"] == "nothing like this"


@pytest.mark.parametrize(
    ("name", "asked_at"), [("claude-code/granted-hang", 3636), ("codex/granted", 1543)]
)
def test_a_log_record_of_the_grant_starts_the_timer(name, asked_at):
    replay = Replay(name).play(asked_at + 3000)
    assert replay.open_tools() == [("waiting", False)]
    assert replay.take_logs("tool_decision").open_tools() == [("executing", False)]
    assert replay.spans("wait")[0]["answer"] == "approved"
    replay.bench.advance(MINUTE)
    assert replay.fired() == [SLOW]


def test_a_grant_that_overtakes_its_request_opens_no_wait():
    replay = Replay("claude-code/granted-hang").take_logs("tool_decision").play(50_000)
    assert (replay.spans("wait"), replay.fired()) == ([], [SLOW])


def test_without_logs_the_alert_says_that_the_call_may_be_hanging():
    doubt = "may have been approved and be hanging"
    assert doubt in Replay("claude-code/granted-hang").play(50_000).alert("input_needed").message
    replay = Replay("claude-code/granted-hang").take_logs("user_prompt").play(50_000)
    assert replay.alert("input_needed").message.endswith("Permission to use Bash: ./ask.sh 45")


def test_a_log_record_tells_of_a_denial_in_gemini_cli():
    replay = Replay("gemini-cli/denied").play(11_000).take_logs()
    assert outline(replay.run) == "cancelled: model, run_shell_command denied"


@pytest.mark.parametrize("logs_at", [0, 4000, 6000, 11_149])
def test_tokens_and_cost_count_once_whenever_the_logs_come(logs_at):
    replay = Replay("claude-code/subagent").play(logs_at).take_logs().take_logs().play()
    parent, child = replay.runs
    # Three of its own, and the one that names the session.
    assert (parent["llmCalls"], parent["usage"]["input"]) == (4, 4 * 1500)
    assert (child["llmCalls"], child["usage"]["cacheRead"]) == (2, 2 * 300)
    assert (parent["costUsd"], child["costUsd"]) == pytest.approx((4 * 0.0057, 2 * 0.0057))
    assert parent["totalCostUsd"] == pytest.approx(6 * 0.0057)
    assert (parent["unpricedCalls"], parent["callsWithoutUsage"]) == (0, 0)
    assert (parent["name"], child["model"]) == ("Tides", "claude-opus-5-6")
    assert all(call["usage"] for call in replay.spans("llm") + replay.spans("llm", 1))


@pytest.mark.parametrize(
    ("name", "model", "cost"),
    [
        ("codex/granted", "mock-model", None),
        ("gemini-cli/granted", "gemini-2.5-flash", None),
        ("opencode/granted", "mock-model", 0.00846),
    ],
)
def test_the_other_programs_give_text_and_usage(name, model, cost):
    run = Replay(name).play().run
    assert (run["model"], run["output"], run["costUsd"]) == (model, "Done after asking.", cost)
    assert (run["usage"]["input"], run["usage"]["output"]) == (2400, 84)


@pytest.mark.parametrize(
    ("name", "at_ms", "partial"),
    [
        ("claude-code/streaming", 7000, "First line about tides.\nSecond line about the moon.\n"),
        ("gemini-cli/granted", 20_600, "Done after "),
        ("opencode/granted", 24_200, "Done after "),
    ],
)
def test_text_is_live(name, at_ms, partial):
    assert Replay(name).play(at_ms).live()["partial"] == partial


@pytest.mark.parametrize(
    ("name", "texts"),
    [
        ("parallel-reads", ["Three at once.", "All three are done."]),
        ("denied-with-comment", ["", "I will do it another way."]),
        ("stop-block", ["High tide is at 06:12.", "Let me look.", "Done."]),
    ],
)
def test_text_that_comes_late_goes_to_its_own_call(name, texts):
    replay = Replay(f"claude-code/{name}").play()
    assert [call["content"] for call in replay.spans("llm")] == texts
    assert replay.run["output"] == texts[-1]


def test_a_version_with_no_batch_hook_keeps_each_calls_text():
    replay = Replay("claude-code/compact-clear").play(4510)
    replay.hook("Stop", last_assistant_message="Done.")
    assert [call["content"] for call in replay.spans("llm")] == ["Let me look."]
    assert replay.run["output"] == "Done."


def test_hooks_that_come_twice_give_each_call_once():
    replay = Replay("claude-code")
    for line in recording("claude-code/granted-hang"):
        replay.take(line["payload"]).take(line["payload"])
    assert outline(replay.run) == BASH


def test_a_parent_is_live_while_its_children_work():
    replay = Replay("claude-code/subagent-two").play(13_000)
    assert (replay.statuses(), replay.firing()) == (["running", "running", "waiting"], [SLOW])
    parent, *children = replay.runs
    assert [c["prompt"] for c in children] == ["[hang] Check the tides", "[ask] Check the tides"]
    assert [child["parentToolCallId"] for child in children] == [
        call["toolCallId"] for call in replay.spans("tool")
    ]
    assert {child["parentId"] for child in children} == {parent["id"]}


@pytest.mark.parametrize(
    ("name", "index", "words"),
    [
        ("claude-code/api-error", 0, "API Error: 400 The made-up server refused."),
        ("codex/api-error", 0, "The made-up server refused."),
        ("opencode/subagent-question-error", 3, "No tides today."),
    ],
)
def test_an_api_error_has_its_own_words(name, index, words):
    assert Replay(name).play().runs[index]["error"] == words


def test_an_error_that_codex_tries_again_does_not_fail_the_run():
    replay = Replay("codex/api-error").play(300)
    replay.hook("PostModelRequest", status="failed", error="stream disconnected")
    replay.hook("PreModelRequest").hook("PostModelRequest", status="completed").hook("Stop")
    replay.hook("UserPromptSubmit").hook("PreModelRequest")
    replay.hook("PostModelRequest", status="failed", error="overloaded").hook("livehub.idle")
    assert [(run["status"], run["error"]) for run in replay.runs] == [
        ("completed", None),
        ("failed", "overloaded"),
    ]


@pytest.mark.parametrize(
    ("name", "at_ms", "index", "question", "options", "answer"),
    [
        (
            "claude-code/askuser",
            10_000,
            0,
            "Which colour should the boat be?",
            ["Red", "Blue"],
            "Red",
        ),
        (
            "claude-code/mcp-question",
            13_900,
            0,
            "harbour asks: Which berth?",
            ["North", "South"],
            "cancel",
        ),
        ("opencode/subagent-question-error", 66_000, 2, "Which colour?", ["Red", "Blue"], "Red"),
    ],
)
def test_a_question_is_a_wait_with_its_choices(name, at_ms, index, question, options, answer):
    replay = Replay(name).play(at_ms)
    (wait,) = replay.live(index)["waits"]
    assert (wait["ask"], wait["reason"], wait["options"]) == ("question", question, options)
    assert replay.play().spans("wait", index)[0]["answer"] == answer


def test_a_finished_agent_is_the_persons_turn_until_they_leave():
    replay = Replay("claude-code/idle").play(70_000)
    alert = replay.alert(TURN)
    assert (replay.statuses(), replay.firing(), alert.severity) == (["completed"], [TURN], "info")
    assert alert.evidence == {
        "lastWords": "I can use the red or the blue table. Which do you want?"
    }
    assert replay.run["durationMs"] == 3459 - 3043
    assert replay.play().alert(TURN).resolution == "left"


def test_sessions_in_one_folder_have_their_own_titles():
    replay = Replay("claude-code/two-sessions").play()
    titles = [alert.title for alert in replay.bench.announced if alert.kind == TURN]
    assert set(titles) == {run["prompt"] for run in replay.runs} and len(set(titles)) == 2


def test_with_a_relay_a_stop_that_is_blocked_is_not_the_persons_turn():
    replay = Replay("claude-code/stop-block", relayed=True).play(10_500)
    assert (replay.statuses(), replay.fired()) == (["idle"], [])
    replay.hook("livehub.idle", last_assistant_message="Done.").bench.advance(2 * SECOND)
    assert (replay.statuses(), replay.fired()) == (["completed"], [TURN])


def test_a_relay_tells_when_another_hook_has_ended_the_turn():
    replay = Replay("claude-code/pretool-deny-stop", relayed=True).play(5000).hook("livehub.idle")
    assert (replay.play().statuses(), replay.fired()) == (["cancelled"], [])


def test_a_relay_follows_a_command_that_codex_has_left_running():
    replay = Replay("codex/long-command", relayed=True).play(1000)
    replay.hook("livehub.command_started", command="./ok.sh 14").play(12_000).hook("livehub.idle")
    assert (replay.open_tools(), replay.firing()) == ([("executing", True)], [SLOW, TURN])
    replay.hook("livehub.command_exited", command="./ok.sh 14")
    assert outline(replay.run) == BASH


@pytest.mark.parametrize(
    ("name", "at_ms", "statuses"),
    [
        ("kill9", 4000, ["failed"]),
        ("denied", 5000, ["failed"]),
        ("subagent-killed", 6000, ["failed", "interrupted"]),
        ("idle", 5000, ["completed"]),
    ],
)
def test_a_relay_reports_a_killed_program(name, at_ms, statuses):
    replay = Replay(f"claude-code/{name}").play(at_ms).hook("livehub.exited")
    assert replay.statuses() == statuses
    assert replay.firing() == ["run_failed"] * ("failed" in statuses)


def test_a_run_is_lost_when_its_relay_falls_silent_too():
    replay = Replay("claude-code/background", relayed=True, silent_after=MINUTE).play(5000)
    for _ in range(30):
        replay.hook("livehub.heartbeat").bench.advance(5 * SECOND)
    assert replay.statuses() == ["running"]
    replay.bench.advance(25 * SECOND)
    assert (replay.statuses(), replay.firing()) == (["lost"], ["source_lost"])
    assert (replay.hook("livehub.heartbeat").statuses(), replay.firing()) == (["running"], [])


def test_gemini_cli_counts_cached_and_thinking_tokens():
    replay = Replay("gemini-cli").hook("BeforeAgent", prompt="Hi")
    replay.hook("BeforeModel", llm_request={"model": "gemini-2.5-flash"})
    usage = {"promptTokenCount": 1000, "cachedContentTokenCount": 800, "candidatesTokenCount": 40}
    usage |= {"thoughtsTokenCount": 10, "totalTokenCount": 1050}
    answer = {"candidates": [{"finishReason": "STOP"}], "usageMetadata": usage}
    counted = replay.hook("AfterModel", llm_response=answer).run["usage"]
    assert (counted["input"], counted["cacheRead"]) == (1000, 800)
    assert (counted["output"], counted["thinking"]) == (50, 10)


@pytest.mark.parametrize("status", ["completed", "failed"])
def test_codex_compacting_in_the_background_leaves_its_other_calls_alone(status):
    replay, command = Replay("codex", relayed=True), {"tool_name": "Bash", "tool_input": {}}
    replay.hook("UserPromptSubmit", prompt="Go").hook("PreModelRequest", kind="sampling")
    replay.hook("PreToolUse", tool_use_id="c", **command).hook("PermissionRequest", **command)
    replay.hook("PreModelRequest", kind="compaction")
    replay.hook(
        "PostModelRequest", kind="sampling", status="completed", token_usage={"input_tokens": 5}
    )
    replay.hook(
        "PostModelRequest", kind="compaction", status=status, token_usage={"input_tokens": 70}
    )
    assert (replay.statuses(), len(replay.live()["waits"])) == (["waiting"], 1)
    compacted = status == "completed"
    assert outline(replay.run) == "waiting: model, Bash open, model" + (
        "" if compacted else " error"
    )
    assert replay.run["usage"]["input"] == (75 if compacted else 5)
