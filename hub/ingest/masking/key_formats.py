"""Finds the keys that vendors issue, by their format alone.

Every format holds a long word: 19 or more letters, digits, `_` and `-` in a row. Such words are
few in prose and code, and one plain search finds them all, so a further format costs almost
nothing.
"""

import re
import string
from collections.abc import Iterator

from hub.ingest.masking.own_patterns import with_beginnings

SHORTEST_KEY = 19

# Keys that are a prefix and then letters, digits, `_` and `-`. The rest must not read as words.
_PREFIXES = {
    "OpenAI, Anthropic, DeepSeek, OpenRouter, Langfuse and others": r"sk-",
    "Anyscale": r"esecret_",
    "Amazon Bedrock": r"bedrock-api-key-",
    "Cerebras": r"csk-",
    "GitHub": r"gh[oprsu]_|github_pat_",
    "GitLab": r"glpat-",
    "Google OAuth": r"GOCSPX-",
    "Groq": r"gsk_",
    "Jina": r"jina_",
    "LangSmith": r"lsv2_(?:pt|sk)_|ls__",
    "LlamaCloud": r"llx-",
    "Logfire": r"pylf_v[0-9]_",
    "NVIDIA": r"nvapi-",
    "Perplexity": r"pplx-",
    "Pinecone": r"pcsk_",
    "Slack": r"xox[a-eprs]-|xapp-",
    "Stripe": r"[sr]k_(?:live|test)_",
    "Tavily": r"tvly-",
    "Together": r"tgp_v1_",
    "Vercel": r"vc[kp]_",
    "xAI": r"xai-",
}
# Keys whose prefix also begins ordinary names, so that their length must tell them apart.
_SHAPES = {
    "Amazon Bedrock": r"ABSK[A-Za-z0-9+/]{60,}=*",
    "AWS": r"A[KS]IA[A-Z0-9]{16}\b",
    "Databricks": r"dapi[0-9a-f]{32}\b",
    "ElevenLabs": r"sk_[A-Za-z0-9]{40,}",
    "Firecrawl": r"fc-[0-9a-f]{32}\b",
    "Fireworks": r"fw_(?=[A-Za-z]{0,30}[0-9])[A-Za-z0-9]{22,}",
    "Google": r"AIza[\w-]{35}",
    "Hugging Face": r"(?:hf|api_org)_[A-Za-z0-9]{30}[\w-]*",
    "npm": r"npm_[A-Za-z0-9]{36,}",
    "PyPI": r"pypi-AgE[\w-]{50,}",
    "Replicate": r"r8_[A-Za-z0-9]{30,}",
    "Twilio": r"SK[0-9a-f]{32}\b",
    "Voyage": r"pa-(?=[a-z0-9_-]{0,42}[A-Z])[\w-]{43}(?![\w-])",
}
# Keys that are known only by what comes before their first long word, or by that word whole.
_WHOLE_WORDS = {
    "Azure AI": r"[A-Za-z0-9]{52}JQQJ99[A-Za-z0-9]{26}\b",
    "Discord": r"[MNO][DTjz][A-Za-z0-9]{22,26}\.[\w-]{6}\.[\w-]{27,}",
    "Google OAuth": r"(?:(?<=ya29\.)|(?<=ya29\.c\.))[\w.-]{20,}[\w-]",
    "Google Vertex": r"Ab(?<=AQ\.Ab)[\w-]{40,}",
    "JSON Web Token": r"eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*",
    "SendGrid": r"(?<=SG\.)[\w-]{22}\.[\w-]{43}",
    "Telegram": r"AA(?:(?<=[0-9]{6}:AA)|(?<=[0-9]{6}%3AAA))[\w-]{32,}",
    "WhatsApp": r"EAA(?<![+/]EAA)[A-Z](?=[A-Z]{0,9}[a-z0-9])[A-Za-z0-9]{140,}+(?![+/=])",
}
# How the keys of the last two tables begin, and what some of them follow.
_BEGINNINGS = (
    "ABSK|A[KS]IA|dapi|sk_|fc-|fw_|AIza|hf_|api_org_|npm_|pypi-AgE|r8_|SK|pa-|eyJ|EAA|whsec_"
    "|[MNO][DTjz][A-Za-z0-9]{22}"
)
_FOLLOWS = r"(?<=ya29\.)|(?<=AQ\.)|(?<=SG\.)|(?<=[0-9]{6}:)|(?<=[0-9]{6}%3A)"


def _any_of(patterns: dict[str, str]) -> str:
    return "|".join(patterns.values())


_KEY = (
    # What is left of an escape, as of `\n` in JSON or `%20` in an address, may come first.
    r"(?:[nrt](?<=\\.)|[0-9][0-9A-F](?<=%..))?"
    rf"(?P<key>(?:{_any_of(_PREFIXES)})(?P<rest>[\w+/=-]{{16,}}+)"
    rf"|{_any_of(_SHAPES)}|{_any_of(_WHOLE_WORDS)})"
)
_AT_START = re.compile(_KEY, re.ASCII)
_AFTER_HYPHEN = re.compile(rf"-(?={_any_of(_PREFIXES)}|{_any_of(_SHAPES)})", re.ASCII)
# Such as `learn-compatible-estimators` after `sk-`, and `embed-v1-4b` after `pplx-`.
_WORDS = re.compile(r"(?:(?:[A-Z]?[a-z]{1,15}|[A-Z]{1,15})?(?:[0-9]{1,5}[a-z]?)?(?:[-_/=+]|\Z))++")

_WORD_CHARACTERS = (string.ascii_letters + string.digits + "_-").encode()
_TO_OUTLINE = bytes(ord("w" if byte in _WORD_CHARACTERS else " ") for byte in range(256))
LONG_WORD = b"w" * SHORTEST_KEY

_KEY_CHARACTERS = string.ascii_letters + string.digits + "_-+/=."
_WORD_START = r"(?:(?<!\w)|(?<=\\[nrt])|(?<=%[0-9][0-9A-F]))"
_BEGUN = re.compile(
    r"(?=\w)"
    + _WORD_START
    + "(?:"
    + with_beginnings(f"{_any_of(_PREFIXES)}|{_BEGINNINGS}", r"\Z")
    # Azure's keys have no prefix, and any word could begin one. Only one that no longer reads as a
    # word or a number is taken for that.
    + r"|(?![A-Z]*+[a-z]*+[0-9]*+\Z)[A-Za-z0-9]{4,84}\Z)"
    + f"|{_FOLLOWS}",
    re.ASCII,
)


def unfinished_key(text: str, start: int = 0) -> int:
    """Where a key may have begun that reaches the end of the text, or else that end."""
    begun = _BEGUN.search(text, start + len(text[start:].rstrip(_KEY_CHARACTERS)))
    return begun.start() if begun else len(text)


def find_keys(text: str, ascii_text: bytes) -> Iterator[tuple[int, int]]:
    """Where each key starts and ends. `ascii_text` has one byte for each character of `text`."""
    find = (ascii_text.translate(_TO_OUTLINE) + b" ").find
    end = 0
    while (start := find(LONG_WORD, end)) >= 0:
        end = find(b" ", start)
        match = _AT_START.match(text, start)
        if not match and (hyphen := _AFTER_HYPHEN.search(text, start, end)):
            match = _AT_START.match(text, hyphen.end())
        if match:
            end = max(end, match.end())
            if not (match["rest"] and _WORDS.fullmatch(match["rest"])):
                yield match.span("key")
