"""The names under which a price list may know a model, given how a runtime spelt it."""

import re
from collections.abc import Iterator

_LOCAL_PROVIDER = re.compile(
    r"ollama|llama[-_. ]?(?:cpp|file)|lm[-_ ]?studio|vllm|sglang|gpt4all|mlx|^local|^jan$|^tgi$"
)
# Ollama's tags, such as `:8b` and `:latest`, and files of weights.
_LOCAL_MODEL = re.compile(r":(?:latest|(?:[a-z]|\d+x)?[\d.]+[bm](?:[-_].*)?|q\d.*)$|\.gguf$|^/")
# By a word in the name that a runtime gives a provider, the list's name for it.
_PROVIDERS = {
    "bedrock": "aws",
    "azure": "azure",
    "vertex": "google",
    "gemini": "google",
    "google": "google",
    "gcp": "google",
    "openrouter": "openrouter",
    "anthropic": "anthropic",
    "openai": "openai",
    "together": "together",
    "fireworks": "fireworks",
    "mistral": "mistral",
    "xai": "x-ai",
    "x_ai": "x-ai",
}
_PROPRIETARY = re.compile(r"(?:^|[/.])(?:(?:chat)?gpt-(?!oss)|o\d|codex|claude|gemini|grok)")
_BEDROCK = re.compile(
    r"(?:[a-z-]{2,6}\.)?(?:anthropic|amazon|meta|mistral|cohere|deepseek|ai21)\.(.+)"
)
_VERSION = re.compile(r"(?:[-@]\d{4}-?\d\d-?\d\d|[-@]latest)?(?:-v\d+(?::\d+)?|:\d+)?(?:\[\w+\])?$")


def is_local(model: str, provider: str | None) -> bool:
    """Whether it runs on the user's own machine, whatever vendor sells a model of that name."""
    name = "" if is_address(provider) else provider
    routes = [name or "", *re.split("[/:]", model)[:-1]]
    by_route = any(_LOCAL_PROVIDER.search(route.lower()) for route in routes)
    return by_route or bool(_LOCAL_MODEL.search(model.lower()))


def is_address(provider: str | None) -> bool:
    """A client gives a host's address where it has no name for it."""
    return (provider or "").startswith(("http://", "https://"))


def is_proprietary(model: str) -> bool:
    """Whether a host must buy it from its maker. Each host of an open model sets its own price."""
    return bool(_PROPRIETARY.search(model))


def other_spellings(model: str, provider: str | None) -> Iterator[tuple[str, str | None]]:
    """Pairs of model and provider to try in turn, from the most specific to the bare model."""
    name, hosts = model.lower(), [_provider(provider)]
    while True:
        yield from ((name, host) for host in hosts if host)
        # As in `openrouter/openai/gpt-4o`, `models/gemini-2.5-flash` or `openai:gpt-4o`.
        route, *rest = re.split(r"/|(?<=[a-z]):(?=[a-z].*-)", name, maxsplit=1)
        if not rest:
            break
        name, hosts = rest[0], [*hosts, _provider(route)]
    if on_bedrock := _BEDROCK.fullmatch(name):
        yield name, "aws"
        name = on_bedrock[1]
    undated = _VERSION.sub("", name, count=1)
    for bare in (name, undated, undated.replace(".", "-"), undated.replace("gpt-35", "gpt-3.5")):
        yield from ((bare, host) for host in (*filter(None, hosts), None))


def _provider(given: str | None) -> str | None:
    name = (given or "").lower()
    return next((listed for word, listed in _PROVIDERS.items() if word in name), name or None)
