"""A LangChain agent. Its model is scripted, so it needs no key."""

from typing import Any, Self

from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage

from hub.integrations.langchain import install

install()


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, tools: Any, **options: Any) -> Self:
        return self


def search(query: str) -> str:
    """Look up tide times."""
    return "06:12"


replies = [
    AIMessage("", tool_calls=[{"name": "search", "args": {"query": "high tide"}, "id": "c1"}]),
    AIMessage("High tide is at 06:12"),
]
agent = create_agent(ScriptedModel(messages=iter(replies)), [search], name="langchain-agent")
print(agent.invoke({"messages": [("user", "When is high tide?")]})["messages"][-1].text)
