"""Tells who serves a model from its address, since many speak OpenAI's protocol."""

from typing import Any
from urllib.parse import urlsplit

from hub.network.proxies import is_this_machine

# The default ports of servers that run models on the user's own machine, which cost nothing.
LOCAL_PORTS = {11434: "ollama", 1234: "lmstudio"}
_VENDORS = (".openai.com", ".anthropic.com")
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


def provider_at(url: Any) -> str | None:
    """A host's name, else its address. None means the vendor whose protocol it speaks."""
    address = urlsplit(str(url or ""))
    host = address.hostname
    for domain, name in _PROVIDERS.items():
        if f".{host}".endswith(f".{domain}"):
            return name
    if address.port in LOCAL_PORTS:
        return LOCAL_PORTS[address.port]
    # A server on this machine is taken for a proxy of the vendor.
    if not host or is_this_machine(host) or f".{host}".endswith(_VENDORS):
        return None
    # The rest of an address may hold a key.
    return f"{address.scheme}://{address.netloc.rpartition('@')[2]}"
