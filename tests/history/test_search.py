import json

import pytest

from hub.cli.commands.runs import runs
from hub.cli.options import RunFilter
from hub.cli.remote import Remote
from hub.history.write import index
from hub.project.pipeline import indexer
from tests.support import DATA, call, event, tool_end, tool_start

FOUND = {
    "bollard": "lines",
    "capstan": "lines",
    "barnacle": "lines",
    "灯塔": "escaped",
    "παλιρροια": "el",
    "ΠΑΛΊΡΡΟΙΑ": "el",
    "gangway": "picture",
    "timetable.py": "path",
    "еще": "ru",
    "maree": "fr",
    "ज्वार": "hi",
    "潮汐": "zh",
    "만조": "ko",
}


@pytest.fixture(scope="module")
def find(shared_hub):
    lines = (DATA / "inputs" / "search.jsonl").read_text(encoding="utf-8").splitlines()
    shared_hub.send(map(json.loads, lines))
    prompt = "Error ５０４ ｶﾞｲﾄﾞ Straße Łódź שָׁלוֹם مَدّ Tides™"
    shared_hub.send([event("turn_start", "folded", userPrompt=prompt)])
    shared_hub.send([tool_start(run="deep"), tool_end(run="deep", result=["a " * 9000, [40417]])])
    return lambda q: [run["runId"] for run in shared_hub.get("/api/runs", q=q)["runs"]]


@pytest.mark.parametrize("word", FOUND)
def test_arguments_and_the_values_in_results_are_found_in_any_script(find, word):
    assert find(word) == [FOUND[word]]


@pytest.mark.parametrize("word", ["504", "ガイド", "STRASSE", "lodz", "שלום", "مد", "tides"])
def test_width_case_and_accents_do_not_matter(find, word):
    assert find(word) == ["folded"]


@pytest.mark.parametrize("word", ["stdout", "nbollard", "u706f", "カイト", "जवर"])
def test_json_syntax_and_other_words_are_not_found(find, word):
    assert find(word) == []


def test_a_long_string_does_not_crowd_out_the_values_after_it(find):
    assert find("40417") == ["deep"]


@pytest.mark.parametrize("count", [17, 2000])
def test_every_word_counts_however_many_there_are(shared_hub, count):
    words = [f"w{count}x{n}" for n in range(count)]
    for run, said in (("all", words), ("most", words[:-1])):
        shared_hub.send([event("turn_start", f"{run}-{count}", userPrompt=" ".join(said))])
    q = " ".join(words)
    for sort in ("newest", "cost"):
        found = shared_hub.get("/api/runs", q=q, sort=sort)["runs"]
        assert [run["runId"] for run in found] == [f"all-{count}"]
    assert shared_hub.get("/api/stats/usage", q=q)["groups"][0]["runs"] == 1


def matches(hub, q):
    (run,) = hub.get("/api/runs", q=q)["runs"]
    return [(match["n"], match["snippet"]) for match in run["matches"]]


@pytest.mark.parametrize("filler", ["lorem ipsum ", "Straße 潮汐 ﬁn ", "x"])
def test_a_word_deep_in_a_value_is_found_in_its_call(shared_hub, filler):
    run, word = f"far{len(filler)}", f"Küste{len(filler)}"
    result = {"rows": [*range(2000), f"{filler * 5000} the {word} is near {filler * 50}"]}
    calls = [tool_start("a", run=run), tool_start("b", run=run), tool_end("b", run, result=result)]
    shared_hub.send(calls)
    ((n, snippet),) = matches(shared_hub, word.replace("ü", "u"))
    assert n == 2
    assert f"the {word} is near" in snippet
    assert len(snippet) <= 162


def test_a_run_lists_its_best_three_matches_and_has_the_rest_on_request(shared_hub):
    for n in range(1, 101):
        result = "buoy adrift" if n == 90 else "buoy" if n % 10 == 0 else "buoyant"
        shared_hub.send([tool_start(f"c{n}", run="many"), tool_end(f"c{n}", "many", result=result)])
    assert [n for n, _ in matches(shared_hub, "buoy")] == [10, 20, 30]
    assert matches(shared_hub, "buoy adrift")[0][0] == 90
    (run,) = shared_hub.get("/api/runs", q="adrift")["runs"]
    every = shared_hub.get(f"/api/runs/{run['id']}/matches", q="buoy")
    assert [match["n"] for match in every["matches"]] == list(range(10, 101, 10))
    assert (every["more"], every["indexBehind"]) == (False, False)
    assert "matches" not in shared_hub.get("/api/runs")["runs"][0]


def test_sessions_labels_decisions_and_long_endings_are_found(shared_hub):
    meta = {"sessionId": "sess-7f3a", "labels": {"customer": "northwind"}}
    shared_hub.send([event("run_start", "named", meta)])
    assert matches(shared_hub, "sess-7f3a")[0][0] is None
    decision = {"decisionId": "d", "decisionType": "tool_selection", "task": "Moor the ketch"}
    ending = f"{'so ' * 3000}scuppered {'so ' * 3000}"
    shared_hub.send(
        [
            event("decision", "named", **decision, reasoning="-", confidence=0.5),
            event("run_end", "named", {"labels": {"tier": "platinum"}}, outcome=ending),
        ]
    )
    for word in ("sess-7f3a", "customer:northwind", "platinum", "ketch", "scuppered"):
        ((_, snippet),) = matches(shared_hub, word)
        assert word in snippet
    (run,) = shared_hub.get("/api/runs", q="ketch")["runs"]
    assert run["matches"][0]["decisionId"] == "d"


def test_an_index_that_is_behind_says_so_and_catches_up_after_a_restart(
    start_hub, monkeypatch, capsys
):
    hub = start_hub()
    with monkeypatch.context() as patch:
        patch.setattr(indexer, "PATIENCE_SECONDS", 0.05)
        patch.setattr(index, "step", lambda db, most_bytes: 1)
        hub.send([event("turn_start", userPrompt="ebb"), event("run_end")])
        assert hub.get("/api/runs", q="ebb") == {"runs": [], "next": None, "indexBehind": True}
        for method, path in (("GET", "/api/stats/usage"), ("DELETE", "/api/runs")):
            answer = call(hub, method, f"{path}?q=ebb")
            assert answer.status_code == 503
            assert "index is behind" in answer.json()["error"]
        runs(only=RunFilter(search="ebb"), remote=Remote(url=hub.url))
        assert "index is behind" in capsys.readouterr().err
        hub.stop()
    hub.start()
    assert hub.get("/api/runs", q="ebb")["indexBehind"] is False
    runs(only=RunFilter(search="ebb"), remote=Remote(url=hub.url))
    assert capsys.readouterr().out.split()[-2:] == ["1", "ebb"]
