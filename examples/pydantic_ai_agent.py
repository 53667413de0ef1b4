"""A pydantic-ai agent. Its model is scripted, so it needs no key."""

from pydantic_ai import Agent
from pydantic_ai.models.test import TestModel

from hub.integrations.pydantic_ai import Livehub

model = TestModel(custom_output_text="High tide is at 06:12")
agent = Agent(model, name="pydantic-ai-agent", capabilities=[Livehub(stream=True)])


@agent.tool_plain
def search(query: str) -> str:
    """Look up tide times."""
    return "06:12"


print(agent.run_sync("When is high tide?").output)
