"""A worker whose model is down, or is back: outage.py HUB AGENT RUNS down|up"""

import contextlib
import sys
import uuid

from hub.client import Client

url, agent, runs, state = sys.argv[1:]
with Client(url, source=f"{agent}-{state}") as client:
    for _ in range(int(runs)):
        with (
            contextlib.suppress(RuntimeError),
            client.run(agent, session_id=uuid.uuid4().hex) as run,
            run.model_call("gpt-4o", provider="openai"),
        ):
            if state == "down":
                raise RuntimeError(f"529 overloaded (request {uuid.uuid4()})")
    assert client.flush(60)
