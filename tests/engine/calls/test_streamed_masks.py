"""No piece of a streamed credential reaches viewers or history, and no other text is lost."""

import json
import random
from collections import defaultdict

import pytest

from hub.engine import records
from hub.engine.upgrades.entries import upgrade_policy
from hub.ingest.masking.redact import MASK, Redactor
from hub.wire.events import RunEnd, Token
from tests.engine.bench import MINUTE, SECOND, Bench
from tests.ingest.masking.test_stream_masks import OWN, PATTERNS, examples, split
from tests.support import DATA, event

KEY = "sk-proj-" + "Qm7Xk2Lp9Rt4" * 3


def token(content, stage="", **payload):
    return event("token", meta={"runtimeStageId": stage}, content=content, **payload)


def stored(bench):
    """The text of history's token events, by call and kind."""
    texts = defaultdict(str)
    for each in bench.events[1]:
        if type(each) is Token:
            texts[each.meta.runtime_stage_id, each.payload.thinking] += each.payload.content
    return texts


def test_the_sample_is_never_seen_in_part():
    bench, partials = Bench(), []
    for line in (DATA / "inputs" / "streamed_secret.jsonl").read_text().splitlines():
        bench.send(json.loads(line))
        bench.advance(2 * SECOND)
        partials.append(bench.run("s")["partial"])
    assert partials[-1] == f"Use {MASK} or set password={MASK} first. "
    assert all(map(partials[-1].startswith, partials))
    assert "Qm7" not in str(bench.events)


@pytest.mark.parametrize("seed", range(12))
def test_interleaved_calls_give_the_same_as_whole_texts(seed):
    chance, patterns = random.Random(seed), tuple(PATTERNS[: seed % 5])
    bench = Bench(redact_pattern=patterns)
    bench.send(*(event("llm_start", meta={"runtimeStageId": stage}) for stage in "ab"))
    parts = examples(chance) + OWN * 10
    kinds = [(stage, thinking) for stage in "ab" for thinking in (False, True)]
    texts = {kind: " ".join(chance.sample(parts, 4)) for kind in kinds}
    pieces = {kind: list(split(text, chance)) for kind, text in texts.items()}
    whole = {kind: Redactor(patterns).text(text) for kind, text in texts.items()}
    while unsent := [kind for kind in kinds if pieces[kind]]:
        stage, thinking = kind = chance.choice(unsent)
        bench.send(token(pieces[kind].pop(0), stage, thinking=thinking), socket=seed % 2 == 0)
        call = bench.run()["llm"]["ab".index(stage)]
        # The last letter may be a preview.
        assert whole[kind].startswith(call.get("thinking" if thinking else "partial", "")[:-1])
        bench.advance(chance.choice([0, 0, 2 * SECOND]))
        if chance.random() < 0.03:
            bench.restart()
            bench.join()
        if chance.random() < 0.05:
            bench.send(event("llm_progress", meta={"runtimeStageId": stage}))
    bench.send(event("llm_end", meta={"runtimeStageId": "a"}), event("run_end"))
    assert stored(bench) == whole
    assert type(bench.events[1][-1]) is RunEnd
    ended = [call[name] for call in bench.calls() for name in ("content", "thinking")]
    assert ended == list(whole.values())


def test_a_lone_letter_shows_at_once_and_is_taken_back_if_it_began_a_key():
    bench, appended = Bench(), []
    bench.send(event("llm_start"))
    bench.listeners.append(lambda _, changes: appended.extend(changes.streamed.values()))
    for piece in ("s", "k", "y", " s"):
        bench.send(token(piece))
    assert [each.text for each in appended] == ["s", "", "ky", " s"]
    bench.send(token(f"{KEY[1:]} "))
    assert bench.run()["partial"] == f"sky {MASK} "
    assert [span.span.content for span in bench.spans.values()] == [f"sky {MASK} "]


def test_held_text_outlasts_a_lost_connection():
    bench = Bench()
    bench.send(event("llm_start"), token(f"Use {KEY[:20]}"))
    bench.leave()
    bench.advance(MINUTE)
    assert (bench.status(), bench.run()["partial"]) == ("lost", "Use ")
    bench.join()
    bench.send(token(f"{KEY[20:]} with sk"), event("run_end"))
    assert bench.calls()[0]["content"] == f"Use {MASK} with sk"


def test_held_text_counts_as_output():
    bench = Bench()
    bench.send(event("llm_start"))
    for letter in KEY:
        bench.advance(10 * SECOND)
        bench.send(token(letter))
    (call,) = bench.run()["llm"]
    assert (call["partial"], call["tokens"]) == ("s", len(KEY))
    assert bench.calls()[0]["firstTokenMs"] == 10 * SECOND
    assert bench.heard() == []
    bench.advance(2 * MINUTE)
    assert len(bench.heard()) == 1


def test_tokens_with_no_call_are_masked_too():
    bench = Bench()
    bench.send(*map(token, f"Use {KEY} or sk"), event("run_end"))
    assert stored(bench) == {("", False): f"Use {MASK} or sk"}


def test_a_log_of_format_2_replays_even_with_a_pattern_that_is_now_refused():
    bench = Bench()
    policy = upgrade_policy(records.Policy(redact_pattern=(r"(?<=PIN )\d+",)))
    bench.apply(records.Configure("hub", policy))
    bench.send(event("llm_start"), *map(token, f"Use {KEY}"), event("llm_end"))
    assert bench.calls()[0]["content"] == f"Use {MASK}"
