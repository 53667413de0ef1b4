"""What a `[projects.NAME]` table takes, and what it inherits."""

import re

import pytest

from hub.cli.commands.check import check
from hub.settings import load_settings
from hub.wire.base import InvalidInputError

FILE = """
data = "data"
retain = "7d"
max-runs = 50
webhook = "http://127.0.0.1:1/top"
webhook-secret = "whsec_c2VjcmV0"
otlp-export = "http://127.0.0.1:1/traces"
public-url = "https://hub.example/live/"
rules = [{kind = "tool_slow", after = "1s"}]
targets = [{webhook = "http://127.0.0.1:1/other"}]
prices."house*" = {input = 1, output = 1}
tokens = [{name = "bot", token = "t", role = "ingest", projects = ["billing"]}]

[projects.billing]
retain = "90d"
prices."house-2" = {input = 2, output = 2}
"""


def saved(folder, text):
    (path := folder / "hub.toml").write_text(text)
    return path


def test_a_project_inherits_limits_and_prices_and_sends_nothing_anywhere(tmp_path):
    top, billing = load_settings({"config": saved(tmp_path, FILE)}, {}).all_projects.values()
    assert (top.retain, billing.retain) == (7 * 86_400_000, 90 * 86_400_000)
    assert billing.max_runs == 50
    assert [model for model, _ in billing.prices] == ["house-2", "house*"]
    assert (billing.rules, billing.targets, billing.webhook) == ((), (), ())
    assert (billing.otlp_export, billing.webhook_secret) == (None, None)
    assert billing.folder == tmp_path / "data" / "projects" / "billing"
    assert billing.public_url == "https://hub.example/live/p/billing"


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("[projects.Billing]", "lower-case letters, digits and hyphens, not 'Billing'"),
        ("[projects.'../up']", "not '../up'"),
        (f"[projects.{'a' * 41}]", "up to 40"),
        ("[projects.default]", "the top level of the file"),
        ("[[projects]]", "such as [projects.billing]"),
        ("[projects.a]\nport = 1", "projects: a: port: this belongs to the whole hub"),
        ("[projects.a]\nowner = 'x'", "unknown key 'owner'; expected redact, "),
        ("[[projects.a.tokens]]", "projects: a: tokens: this belongs to the whole hub"),
        ("[projects.a]\nmax-frame = '1GB'", "may not be over the top level's"),
        ("tokens = [{name = 'n', token = 't', role = 'admin', projects = []}]", "at least one"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, reason):
    with pytest.raises(InvalidInputError, match=re.escape(reason)):
        load_settings({"config": saved(tmp_path, text)}, {})


def test_in_a_cluster_a_project_s_webhook_needs_its_own_secret(tmp_path):
    text = f"nats = 'nats://127.0.0.1:1'\n{FILE}webhook = 'http://127.0.0.1:1/billing'\n"
    with pytest.raises(InvalidInputError, match=r"projects: billing: .* its own webhook-secret"):
        check(saved(tmp_path, text))
    check(saved(tmp_path, text + "webhook-secret = 'whsec_b3RoZXI='"))


def test_check_shows_who_has_which_project_and_writes_nothing(tmp_path, capsys):
    check(saved(tmp_path, FILE))
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert rows[-2:] == [["default", "1", "2", "-"], ["billing", "0", "0", "bot"]]
    assert [path.name for path in tmp_path.iterdir()] == ["hub.toml"]


def test_check_finds_what_only_a_start_would_and_says_project_only_if_there_is_one(
    tmp_path, capsys
):
    with pytest.raises(InvalidInputError, match="given twice"):
        check(saved(tmp_path, "webhook = ['http://127.0.0.1:1', 'http://127.0.0.1:1']"))
    check(saved(tmp_path, "retain = '1d'"))
    assert capsys.readouterr().out.split()[-2:] == ["is", "valid."]
