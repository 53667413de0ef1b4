"""Six runs whose sums are easy to work by hand. Each model call has 1,000 tokens in and 100 out.

run    agent    session  version  starts (UTC)  takes  calls
ask    planner  tides    1.9      7 Mar 22:00   4 s    large $1
sub    helper   tides    (ask's)  7 Mar 22:00   2 s    small $0.25, homemade unpriced
again  planner  tides    1.9      7 Mar 23:00   2 h    small $0.50, and on 8 March small $1
good   planner           1.10     8 Mar 08:00   10 s   large $1
bad    planner           1.10     8 Mar 09:00   30 s   large $4, and the run fails
idle   =cron                      8 Mar 10:00   1 s
"""

from datetime import datetime

from tests.support import event

HOUR = 3_600_000
EVENING = int(datetime.fromisoformat("2026-03-07T22:00Z").timestamp()) * 1000
SYSTEM = "You know the tides."


def model_call(run, model, cost, meta=None, input=None, **end):
    usage = {"input": 1000, "output": 100}
    return [
        event("llm_start", run, meta, model=model, input=input),
        event("llm_end", run, meta, usage=usage, costUsd=cost, **end),
    ]


def send_worked_case(hub, evening=EVENING):
    def at(ms):
        return {"recordedAtMs": evening + ms, "wallClockMs": evening + ms}

    def run(name, start, takes, steps, agent="planner", status="completed", **meta):
        first = event("run_start", name, {**at(start), "agent": agent, "concurrent": True, **meta})
        hub.send([first, *steps, event("run_end", name, at(start + takes), status=status)])

    def turn(name, ms, prompt, steps, answer):
        ends = event("turn_end", name, steps[-1]["meta"], finalContent=answer)
        return [event("turn_start", name, at(ms), userPrompt=prompt), *steps, ends]

    talk = [
        {"role": "user", "content": "When is high tide?"},
        {"role": "assistant", "content": "At noon."},
        {"role": "user", "content": "And tomorrow?"},
    ]
    tools = [{"name": "Read", "description": "Reads a file."}]
    sent = {"system": SYSTEM, "tools": tools, "parameters": {"temperature": 0.2}}
    old, new = {"sessionId": "tides", "labels": {"version": "1.9"}}, {"version": "1.10"}
    path = {"file_path": "/srv/ferry/timetable.py"}
    steps = [
        *model_call("ask", "large", 1, at(0), {**sent, "messages": talk[:1]}),
        event("tool_start", "ask", at(1000), toolCallId="c1", toolName="Read", args=path),
        event("tool_end", "ask", at(3000), toolCallId="c1", result={"text": "noon\nbollard"}),
    ]
    run("ask", 0, 4000, turn("ask", 0, talk[0]["content"], steps, "At noon."), **old)
    steps = model_call("sub", "small", 0.25, at(1000)) + model_call(
        "sub", "homemade", None, at(2000)
    )
    run("sub", 1000, 2000, steps, "helper", sessionId="tides", parentRunId="ask")
    steps = model_call("again", "small", 0.5, at(HOUR), {**sent, "messages": talk})
    steps += model_call("again", "small", 1, at(2 * HOUR + 1))
    run("again", HOUR, 2 * HOUR, turn("again", HOUR, "And tomorrow?", steps, "At one."), **old)
    steps = model_call("good", "large", 1, at(10 * HOUR))
    run("good", 10 * HOUR, 10_000, steps, labels={**new, "team": "a:b"})
    steps = model_call("bad", "large", 4, at(11 * HOUR))
    run("bad", 11 * HOUR, 30_000, steps, status="failed", labels=new)
    run("idle", 12 * HOUR, 1000, [], "=cron")
