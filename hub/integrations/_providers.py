"""Tells who serves a model from its address, since many speak OpenAI's protocol."""

from typing import Any
from urllib.parse import urlsplit

from hub.client.integration import guarded

# The default ports of servers that run models on the user's own machine, which cost nothing.
_LOCAL_PORTS = {11434: "ollama", 1234: "lmstudio"}
_PROVIDERS = {
    "azure.com": "azure",
    "amazonaws.com": "aws",
    "googleapis.com": "google",
    "deepseek.com": "deepseek",
    "groq.com": "groq",
    "mistral.ai": "mistral",
    "openrouter.ai": "openrouter",
    "together.xyz": "together",
    "fireworks.ai": "fireworks",
    "x.ai": "x-ai",
    "arcee.ai": "arcee",
    "avian.io": "avian",
    "baseten.co": "baseten",
    "cerebras.ai": "cerebras",
    "api.cloudflare.com": "cloudflare",
    "cohere.ai": "cohere",
    "cohere.com": "cohere",
    "databricks.com": "databricks",
    "doubleword.ai": "doubleword",
    "githubcopilot.com": "github-copilot",
    "minimax.io": "minimax",
    "moonshot.ai": "moonshotai",
    "novita.ai": "novita",
    "ovh.net": "ovhcloud",
    "perplexity.ai": "perplexity",
    "z.ai": "zai",
    "bigmodel.cn": "zhipuai",
}


@guarded
def provider_at(url: Any) -> str | None:
    address = urlsplit(str(url or ""))
    known = (
        name for host, name in _PROVIDERS.items() if f".{address.hostname}".endswith(f".{host}")
    )
    return next(known, None) or _LOCAL_PORTS.get(address.port or 0)


def is_local(provider: str | None) -> bool:
    return provider in _LOCAL_PORTS.values()


def split_litellm_name(name: str | None) -> tuple[str | None, str | None]:
    """The model and the provider in a name such as `openai/gpt-4o`."""
    provider, slash, model = (name or "").partition("/")
    return (model, provider) if slash else (name, None)
