import sys

import pytest

from hub.engine.state import State
from hub.outputs.notify.driver import Deliveries
from hub.settings import load_settings
from hub.settings.targets import Target, identify
from hub.wire.base import InvalidInputError
from tests.outputs.notify.alerts import alert


def start(tmp_path, text):
    (config := tmp_path / "livehub.toml").write_text(text)
    settings = load_settings({"config": config, "data": tmp_path}, {})
    return Deliveries(settings, State(), None, None, None)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('webhook = "ftp://hunter2"', "starts with http"),
        ('webhook = "http://me:hunter2/x@host/"', "starts with http"),
        ('webhook = ["http://a/hunter2", "http://a/hunter2"]', "http://a is given twice"),
        ('webhook-secret = "hunter2!"', "base64"),
        ('notify = "hunter2"', "an apprise address"),
        ('notify = "nosuch://hunter2"', "apprise cannot use the address of the target nosuch://"),
        ('notify = "slack://hunter2"', "apprise cannot use"),
        ('[[targets]]\nname = "x"', "either a webhook or a notify"),
        ('[[targets]]\nnotify = "json://a"\nsecret = "hunter22"', "only a webhook is signed"),
        ('[[targets]]\nwebhook = "http://a"\nkinds = ["slow"]', "kinds: expected one of"),
        ('[[targets]]\nwebhook = "http://a"\nseverity = "info"', "did you mean min-severity"),
    ],
)
def test_a_bad_target_is_one_sentence_without_its_secrets(tmp_path, text, complaint):
    with pytest.raises(InvalidInputError, match=complaint) as caught:
        start(tmp_path, text)
    assert "hunter2" not in str(caught.value)


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)
    with pytest.raises(InvalidInputError, match="notify extra"):
        start(tmp_path, 'notify = "json://localhost"')


def test_a_bad_target_stops_the_hub_without_a_traceback(start_hub):
    with pytest.raises(RuntimeError, match="given twice") as caught:
        start_hub("--webhook", "http://127.0.0.1", "--webhook", "http://127.0.0.1")
    assert len(str(caught.value).splitlines()) == 2


def test_labels_are_distinct_and_show_no_secret():
    urls = ["https://me:pw@a.example/T0/pw?pw", "https://a.example/b", "http://me:12/pw@a.example"]
    targets = [*(Target("webhook", url) for url in urls), Target("notify", "tgram://pw/pw")]
    assert [target.label for target in identify(targets)] == [
        "https://a.example",
        "https://a.example (2)",
        "http://…",
        "tgram://…",
    ]


def test_a_named_target_keeps_its_id_when_its_address_changes():
    (old,), (new,) = (identify([Target("webhook", f"http://{x}", "pager")]) for x in "ab")
    assert old.id == new.id


@pytest.mark.parametrize(
    ("filter", "wanted"),
    [
        ({}, True),
        ({"min_severity": "critical"}, False),
        ({"kinds": ("run_failed",)}, False),
        ({"agent": "plan*", "source": "w*", "tool": "search"}, True),
        ({"agent": "plan"}, False),
        ({"source": "w2"}, False),
        ({"tool": "fetch"}, False),
    ],
)
def test_every_part_of_a_filter_must_match(filter, wanted):
    assert Target("webhook", "http://a", **filter).wants(alert(tool_name="search")) is wanted
