"""Many short runs on the bench."""

from itertools import count

from tests.engine.bench import Bench
from tests.support import event

OVERLOADED = "529 overloaded (request {n})"


class Fleet(Bench):
    def __init__(self, **policy):
        super().__init__(**policy)
        self._numbers = count()
        self.incidents = {}
        self.listeners.append(lambda _, changes: self.incidents.update(changes.incidents))

    def work(self, *, tool=None, model="gpt-4o", error=None, fatal=None, agent="planner", **end):
        """A run of its own session with one call. `fatal=True` fails it with the call's error."""
        n = next(self._numbers)
        run, meta = f"r{n}", {"agent": agent, "sessionId": f"s{n}"}
        error = error.format(n=n) if isinstance(error, str) else error
        if tool:
            start = event("tool_start", run, meta, toolCallId="c", toolName=tool)
            finish = event("tool_end", run, toolCallId="c", error=error, **end)
        else:
            start = event("llm_start", run, meta, model=model, provider="openai")
            finish = event("llm_end", run, error=error, **end)
        fatal = error if fatal is True else fatal
        last = event("error.fatal", run, error=fatal) if fatal else event("run_end", run)
        self.send(start, finish, last)
        return run

    def firing(self):
        return [each for each in self.incidents.values() if each.state == "firing"]

    def titles(self):
        return [each.title for each in self.firing()]

    def rate_alerts(self):
        return [a.resolution or a.state for a in self.announced if a.kind == "error_rate"]
