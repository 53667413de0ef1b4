"""The things that befall a simulated run after its first words. Each shows one side of the hub."""

from hub.demo.script import DISCONNECT, Model, Script, Tool


def delegate(script: Script, subject: str) -> None:
    task = f"Find primary sources on {subject}"
    call_id = script.start_tool(
        "delegate", {"agent": "source-checker", "task": task}, slowAfterMs=60_000
    )
    meta = {**script.meta, "agent": "source-checker"}
    model = Model("claude-haiku-4-5", "anthropic")
    child = Script(script.rng, model, meta, script.now_ms, script.cues)
    child.begin(task, parentRunId=script.meta["runId"], parentToolCallId=call_id)
    child.say("I will look for measurements first, and set aside anything that only repeats them.")
    child.use(
        Tool("search_papers", 1_900, {"query": subject, "after": 2021}, {"papers": 14}),
        Tool("web_search", 1_200, {"query": f"{subject} field data"}, {"results": 8}),
    )
    found = "Three of the fourteen papers report their own measurements. The rest cite those three."
    child.say("Fourteen papers match. I am checking which of them measured anything.")
    child.use(Tool("read_papers", 1_500, {"papers": 14}, {"withMeasurements": 3}))
    child.answer(found)
    child.end()
    script.end_tool(call_id, child.now_ms - script.now_ms + 20, result=found)


def run_slowly(script: Script, subject: str) -> None:
    sql = f"select week, sum(value) from metrics where name = '{subject}' group by week"
    call_id = script.start_tool("query_warehouse", {"sql": sql}, slowAfterMs=5_000)
    for partition in range(1, 7):
        script.pause(2_000)
        script.emit(
            "tool_progress", toolCallId=call_id, message=f"Scanned {partition} of 6 partitions"
        )
    script.end_tool(call_id, 0, result={"rows": 26, "scannedGb": 412})


def ask_for_approval(script: Script, subject: str) -> None:
    call_id = script.start_tool("promote_build", {"service": subject, "to": "production"})
    script.pause(300)
    script.ask(
        "approval",
        f"Promote {subject} to production?",
        "approved",
        f"I had no approval, so {subject} stays in staging.",
        toolCallId=call_id,
    )
    script.end_tool(call_id, 1_400, result="Promoted")


def ask_a_question(script: Script, subject: str) -> None:
    script.use(Tool("read_diff", 600, {"change": subject}, "14 files, +412 -96", 0))
    script.ask(
        "question",
        "The change is large. Which part matters most?",
        "Locking",
        "I got no answer, so I have left the review for later.",
        options=["Locking", "Error handling", "Tests"],
    )


def fail(script: Script, subject: str) -> None:
    call_id = script.start_tool("fetch_ledger", {"account": 118204937561203457, "batch": subject})
    script.end_tool(call_id, 1_800, error="401 Unauthorized: the key has expired")
    script.say("The ledger refused my key, and I have no other way to read it.")
    script.emit("error.fatal", error="LedgerAuthError: the ledger's API key has expired")
    script.ended = True


def answer_in_prose(script: Script, subject: str) -> None:
    script.say(f"Sure! Here is what I found about {subject}.")
    script.emit("error.fatal", error="OutputParserError: the answer is not valid JSON")
    script.ended = True


def start_over(script: Script, subject: str) -> None:
    script.start_speaking("The fastest route leaves at 06:10 on Tuesday, with one change in")
    script.pause(900)
    script.begin(f"Sorry, make that Wednesday, still to {subject}")
    script.say("Wednesday it is. I am dropping the Tuesday search and starting again.")


def loop(script: Script, subject: str) -> None:
    same = Tool("read_page", 350, {"path": f"docs/{subject}/index.md"}, "(empty file)", 0)
    # For some three minutes, unless a person stops it.
    for _ in range(120):
        script.use(same)
        script.say("The page came back empty. I will read it again.")


def refund_again_and_again(script: Script, subject: str) -> None:
    # It takes "queued" for a failure, and each try pays the customer once more.
    refund = Tool("issue_refund", 500, {"for": subject, "usd": 89}, {"status": "queued"}, 0)
    for _ in range(100):
        script.use(refund)
        script.say("The refund is not marked as paid. I will issue it again.")


def hang(script: Script, subject: str) -> None:
    call_id = script.start_tool("get_customer", {"ticket": subject})
    script.end_tool(call_id, 90_000, error="The connection timed out", timedOut=True)
    script.say("That lookup never came back, so I am trying it again.")


def stall(script: Script, subject: str) -> None:
    first, rest = f"Die Anleitung zu „{subject}“ beginnt mit", " einem kurzen Überblick."
    script.start_speaking(first)
    script.pause(22_000)
    script.stream(rest)
    script.stop_speaking(first + rest)


def overspend(script: Script, subject: str) -> None:
    for part in (1, 2):
        script.use(Tool("read_logs", 700, {"alert": subject, "part": part}, "61,204 lines", 0))
        script.context_tokens = 170_000
        script.say("Nothing stands out yet, so I am reading the whole log.")


def lose_connection(script: Script, subject: str) -> None:
    call_id = script.start_tool("run_tests", {"select": subject}, slowAfterMs=120_000)
    script.pause(1_500)
    script.emit(DISCONNECT)
    script.end_tool(call_id, 45_000, result="41 passed", durationMs=3_900)


def send_bad_events(script: Script, subject: str) -> None:
    script.emit("tool_strat", toolCallId=script.new_id("call"), toolName="get_quote")
    script.emit("tool_start", toolCallId=script.new_id("call"), args={"product": subject})
    # The demo's silence covers the alert that this raises.
    call_id = script.start_tool("refresh_feed", {"product": subject}, slowAfterMs=2_000)
    script.end_tool(call_id, 5_000, error="504 Gateway Timeout")
