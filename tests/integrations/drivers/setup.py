"""What a test asks of an agent, in whichever framework. This module loads none of them."""

from dataclasses import dataclass, field

from openai import AsyncAzureOpenAI, AsyncOpenAI

from hub.client import Client

ASK = "When is high tide?"
SYSTEM = "Be brief."
AZURE_VERSION = "2024-10-21"


@dataclass
class Setup:
    client: Client
    url: str
    # Those that the vendor has had.
    requests: list
    name: str = "planner"
    tools: tuple = ()
    # `chat`, `responses`, `azure`, `anthropic`, `gemini`, `bedrock`, or `litellm` for chat.
    api: str = "chat"
    model: str = "gpt-4o"
    stream: bool = False
    metadata: dict = field(default_factory=dict)
    # The options for the hub's control over tools. None leaves that out.
    control: dict | None = None

    def openai(self, retries=0):
        if self.api == "azure":
            return AsyncAzureOpenAI(
                azure_endpoint=self.url, api_key="-", api_version=AZURE_VERSION, max_retries=retries
            )
        return AsyncOpenAI(base_url=self.url, api_key="-", max_retries=retries)

    def litellm(self):
        """The name of the model in LiteLLM, and the arguments that lead it to the vendor."""
        route = {"anthropic": "anthropic", "gemini": "gemini"}.get(self.api, "openai")
        return f"{route}/{self.model}", {"api_base": self.url, "api_key": "-", "max_retries": 0}


def search(q: str):
    return "06:12"
