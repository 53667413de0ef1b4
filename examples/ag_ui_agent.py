"""Prints an agent's AG-UI events as its server would send them. Pipe them to the hub:

python examples/ag_ui_agent.py | curl -T - -X POST 'http://127.0.0.1:8700/api/ag-ui?agent=guide'
"""

import time
import uuid

from ag_ui import core
from ag_ui.encoder import EventEncoder

encoder = EventEncoder()


def send(event: core.BaseEvent) -> None:
    print(encoder.encode(event), end="", flush=True)


run_id = str(uuid.uuid4())
send(core.RunStartedEvent(thread_id="thread-1", run_id=run_id))

send(core.ToolCallStartEvent(tool_call_id="c1", tool_call_name="get_tides"))
send(core.ToolCallArgsEvent(tool_call_id="c1", delta='{"city": "Northville"}'))
send(core.ToolCallEndEvent(tool_call_id="c1"))
time.sleep(0.2)
send(core.ToolCallResultEvent(tool_call_id="c1", message_id="m1", content="06:10"))

send(core.TextMessageStartEvent(message_id="m2"))
for delta in ("High tide ", "is at ", "06:10."):
    send(core.TextMessageContentEvent(message_id="m2", delta=delta))
send(core.TextMessageEndEvent(message_id="m2"))

send(core.RunFinishedEvent(thread_id="thread-1", run_id=run_id))
