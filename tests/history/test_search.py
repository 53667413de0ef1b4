import json

import pytest

from tests.support import DATA, event, tool_end, tool_start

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
