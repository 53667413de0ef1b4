"""A service that stops runs which loop, except in production. It takes a count to stop at."""

import itertools
import sys

from hub.client import CommandConflictError, Operator

operator = Operator()
firing = (alert for alert in operator.alerts(kind="tool_loop") if alert.state == "firing")

for alert in itertools.islice(firing, int(sys.argv[1]) if sys.argv[1:] else None):
    for run in operator.live(source=alert.source, run_id=alert.run_id):
        if run.labels.get("env") == "production":
            continue
        try:
            command = operator.result(operator.cancel(run.id))
            print(f"Cancelling {run.agent!r}: {command.state}", flush=True)
        except CommandConflictError as error:
            print(f"Cannot cancel {run.agent!r}: {error}", flush=True)
