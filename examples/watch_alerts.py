"""A service that prints what each agent with a slow tool is doing. It takes a count to stop at."""

import itertools
import sys

from hub.client import Reader

reader = Reader()
firing = (alert for alert in reader.alerts(kind="tool_slow") if alert.state == "firing")

for alert in itertools.islice(firing, int(sys.argv[1]) if sys.argv[1:] else None):
    for run in reader.live(source=alert.source, run_id=alert.run_id):
        # `repr` keeps an agent's control characters out of the terminal.
        print(f"{run.agent!r} is stuck in {run.tool_names} on {run.prompt!r}", flush=True)
