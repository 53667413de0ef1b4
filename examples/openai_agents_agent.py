"""An agent on the OpenAI Agents SDK. Its model is scripted, so it needs no key."""

from agents import Agent, Runner, function_tool, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call

from hub.integrations.openai_agents import install

install()
# Only so that this example uploads nothing to OpenAI. Livehub works with tracing on or off.
set_tracing_disabled(True)


@function_tool
def search(query: str) -> str:
    """Look up tide times."""
    return "06:12"


replies = [
    [function_call("search", {"query": "high tide"}, call_id="c1")],
    [assistant_message("High tide is at 06:12")],
]
agent = Agent(name="openai-agents-agent", model=ScriptedModel(replies), tools=[search])
print(Runner.run_sync(agent, "When is high tide?").final_output)
