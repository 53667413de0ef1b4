"""An agent that is traced with OpenTelemetry, and reports to the hub.

`python examples/otel_agent.py` uses the span processor, which shows calls while they run.
With `--otlp` it uses the standard exporter, which sends spans once they have ended.
It needs `opentelemetry-sdk`, and for `--otlp` also `opentelemetry-exporter-otlp-proto-http`.
"""

import os
import sys
import time

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from hub.integrations.otel import HubSpanProcessor

provider = TracerProvider()
if "--otlp" in sys.argv:
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

    url = os.environ.get("HUB_URL", "http://127.0.0.1:8700").split(",")[0]
    token = os.environ.get("HUB_TOKEN")
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    provider.add_span_processor(
        BatchSpanProcessor(OTLPSpanExporter(f"{url}/v1/traces", headers=headers))
    )
else:
    provider.add_span_processor(HubSpanProcessor())

# An instrumented framework makes spans like these for you.
span = provider.get_tracer("example").start_as_current_span
agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "traced-planner"}
chat = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "scripted"}
tool = {
    "gen_ai.operation.name": "execute_tool",
    "gen_ai.tool.name": "get_tides",
    "gen_ai.tool.call.arguments": '{"city": "Northville"}',
}

with span("invoke_agent traced-planner", attributes=agent):
    with span("chat scripted", attributes=chat) as call:
        call.set_attributes({"gen_ai.usage.input_tokens": 24, "gen_ai.usage.output_tokens": 3})
    with span("execute_tool get_tides", attributes=tool) as call:
        time.sleep(0.2)
        call.set_attribute("gen_ai.tool.call.result", "06:10")
