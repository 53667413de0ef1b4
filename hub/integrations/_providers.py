"""Tells who serves a model, from its address or its name."""

from hub.client.integration import guarded
from hub.network import providers

provider_at = guarded(providers.provider_at)


def is_local(provider: str | None) -> bool:
    return provider in providers.LOCAL_PORTS.values()


def split_litellm_name(name: str | None) -> tuple[str | None, str | None]:
    """The model and the provider in a name such as `openai/gpt-4o`."""
    provider, slash, model = (name or "").partition("/")
    return (model, provider) if slash else (name, None)
