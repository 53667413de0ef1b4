"""The text of an alert that a search looks in, as SQL.

People search for what they have seen, so it also holds the page's words for a kind and an ending.
A browser test searches for every word that the page shows.
"""

_SLOWNESS = "is slow, ran past its threshold; usually over calls"
_KIND_WORDS = {
    "tool_slow": _SLOWNESS,
    "tool_unusual": f"unusual, slower than usual, {_SLOWNESS}",
    "llm_stalled": "has stalled",
    "tool_loop": "looping, is being called in a loop",
    "input_needed": "waiting, waited",
    "answer_ready": "answer ready",
    "answer_stuck": "answer stuck",
    "your_turn": "your turn",
    "budget_exceeded": "is over its budget",
    "spend_exceeded": "overspending",
    "error_rate": "error rate, is failing",
    "run_failed": "failed, is failing",
    "run_quiet": "has lost runs",
    "source_lost": "has lost its source",
}
_RESOLUTION_WORDS = {
    "ok": "call finished",
    "error": "call failed",
    "interrupted": "call, with no answer",
    "timed out": "with no answer",
    "withdrawn": "by the agent",
    "answered elsewhere": "where the agent runs",
    "ended": "the agent stopped waiting",
}
_FIELDS = (
    *("message", "title", "agent", "source", "toolName", "model", "error", "severity"),
    *("resolution", "evidence.agents", "evidence.lastWords"),
)


def field(name: str) -> str:
    return f"json_extract(CAST(body AS TEXT), '$.{name}')"


def _words_for(value: str, words: dict[str, str]) -> str:
    cases = " ".join(f"WHEN '{key}' THEN '{text}'" for key, text in words.items())
    return f"CASE {value} {cases} END"


PROMPT = f"(SELECT {field('prompt')} FROM runs WHERE runs.n = alerts.run)"
_TEXTS = (
    *map(field, _FIELDS),
    PROMPT,
    _words_for("kind", _KIND_WORDS),
    _words_for(field("resolution"), _RESOLUTION_WORDS),
    f"'by ' || {field('resolvedBy')}",
    f"'acknowledged by ' || {field('acknowledgedBy')}",
    f"CASE WHEN {field('silenced')} THEN 'silenced' END",
)
SEARCHED = " || ' ' || ".join(f"coalesce({text}, '')" for text in _TEXTS)
