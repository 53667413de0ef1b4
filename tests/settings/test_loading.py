import codecs
from pathlib import Path

import pytest

from hub.settings import Settings, load_settings
from hub.settings.options import OPTIONS
from hub.wire.base import InvalidInputError

FILE = """
port = 9000
slow_default = "1.5m"
redact = false
redact-pattern = ['a b', 'c+']
max-size = "2GB"
data = "données"

[[rules]]
kind = "tool_slow"
tool = "build*"
after = "10m"

[prices."my-model"]
input = 3
output = 15
"""


@pytest.fixture
def from_file(tmp_path):
    def load(content):
        file = tmp_path / "hub.toml"
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_settings({"config": file}, {})

    return load


def test_the_defaults_are_the_promised_ones():
    settings = load_settings({}, {})
    assert (settings.host, settings.port, settings.redact) == ("127.0.0.1", 8700, True)
    policy = settings.policy
    assert (policy.slow_default, policy.slow_floor, policy.lost_after) == (120_000, 120_000, 30_000)
    assert load_settings({"slow_default": "1s"}, {}).policy.slow_floor == 1000


@pytest.mark.parametrize("name", [name for name, option in OPTIONS.items() if option.default])
def test_each_setting_reads_the_same_from_all_three_places(name, from_file):
    text, default = OPTIONS[name].default, getattr(Settings(), name)
    assert getattr(load_settings({name: text}, {}), name) == default
    assert getattr(load_settings({}, {f"HUB_{name.upper()}": text}), name) == default
    assert getattr(from_file(f'{name.replace("_", "-")} = "{text}"'), name) == default


@pytest.mark.parametrize(
    ("flag", "variables", "port"),
    [
        ("1", {"HUB_PORT": "2", "PORT": "3"}, 1),
        (None, {"HUB_PORT": "2", "PORT": "3"}, 2),
        (None, {"HUB_PORT": "", "PORT": "3"}, 3),
        (None, {}, 4),
    ],
)
def test_precedence(tmp_path, flag, variables, port):
    (file := tmp_path / "hub.toml").write_text("port = 4")
    assert load_settings({"port": flag, "config": file}, variables).port == port


@pytest.mark.parametrize(
    "content",
    [FILE, FILE.replace("\n", "\r\n"), codecs.BOM_UTF8 + FILE.encode(), FILE.encode("utf-16")],
    ids=["plain", "crlf", "marked", "utf-16"],
)
def test_a_file_in_any_editor_s_encoding(from_file, tmp_path, content):
    settings = from_file(content)
    assert (settings.port, settings.slow_default, settings.max_size) == (9000, 90_000, 2 * 10**9)
    assert (settings.redact, settings.redact_pattern) == (False, ("a b", "c+"))
    assert settings.data == tmp_path / "données"
    assert (settings.rules[0]["tool"], settings.rules[0]["after"]) == ("build*", 600_000)
    assert dict(settings.prices)["my-model"].output == 15


def test_patterns_in_a_variable_are_one_a_line():
    settings = load_settings({}, {"HUB_REDACT_PATTERN": "a b\n\nc+\n", "HUB_DATA": "~/hub"})
    assert (settings.redact_pattern, settings.data) == (("a b", "c+"), Path.home() / "hub")


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("prot = 1", "unknown key 'prot'; did you mean port?"),
        ("port = 70000", "port: expected a whole number from 0 to 65535, got 70000"),
        ("lost-after = 30", "lost-after: expected a duration such as"),
        ('idle-after = "0s"', "idle-after: expected a duration above zero"),
        ('max-frame = "16 megs"', "max-frame: expected a size such as"),
        ("slow-multiplier = nan", "slow-multiplier: expected a number"),
        ('redact = "maybe"', "redact: expected true or false"),
        ("redact-pattern = '('", "redact-pattern: expected a regular expression"),
        ("redact-pattern = 'a{99999999999}'", "redact-pattern: expected a regular expression"),
        ("redact-pattern = 'a*'", "matches empty text"),
        ('public-url = "hub.example"', "public-url: expected an address that starts with http"),
        (r'data = "C:\temp"', "data: expected a path with no control characters"),
        ('data = "~no-such-person/hub"', "data: there is no home folder"),
        ("max-id = 5\nmax_id = 6", "max_id is given twice"),
        ('token = "same"\nread-token = "same"', "must all differ"),
        ("tokens = [{name = 'a', token = 'x'}]", "tokens: number 1: role is required"),
        ("tokens = [{name = 'a', token = 'x', role = 'boss'}]", "number 1: role: expected"),
        ("tokens = [{name = 'rule:a', token = 'x', role = 'read'}]", "name: rule: marks"),
        ("tokens = [{name = 'a', token = 'x', role = 'admin', sources = 'a'}]", "only an ingest"),
        ("tokens = [{name = 'a', token = 'x', role = 'ingest', sources = []}]", "at least one"),
        ("token = 'x'\ntokens = [{name = 'a', token = 'x', role = 'read'}]", "'admin' and 'a' are"),
        ("token = 'x'\ntokens = [{name = 'admin', token = 'y', role = 'read'}]", "two tokens are"),
        ("[rules]\nkind = 'tool_slow'", "rules: expected a list of tables"),
        ("[[rules]]\nkind = 'tool_slow'\nrepeats = 2", "rules: number 1: unknown key 'repeats'"),
        ("[prices.m]\ninput = 1", "prices: m: output is required"),
        ("port: 1", "is not valid TOML"),
        ('data = "é"'.encode("cp1252"), "save it as UTF-8"),
    ],
)
def test_a_mistake_in_the_file_is_named(from_file, content, complaint):
    with pytest.raises(InvalidInputError) as error:
        from_file(content)
    assert complaint in str(error.value)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InvalidInputError, match=r"cannot read .*none\.toml"):
        load_settings({"config": tmp_path / "none.toml"}, {})


def test_a_token_is_never_shown():
    with pytest.raises(InvalidInputError) as error:
        load_settings({}, {"HUB_TOKEN": "hunter two"})
    assert "hunter" not in str(error.value) + repr(load_settings({"token": "hunter"}, {}))


def test_only_a_near_miss_of_a_variable_gets_a_warning(caplog):
    load_settings({}, {"HUB_LOSTAFTER": "1m", "HUB_URL": "x", "HUB_VERBOSE": "1", "HUB_PORT": "1"})
    assert caplog.messages == ["'HUB_LOSTAFTER' is ignored; did you mean HUB_LOST_AFTER?"]


def test_a_pattern_that_is_not_text_is_refused():
    with pytest.raises(InvalidInputError, match=r"--redact-pattern: .* UTF-8"):
        load_settings({"redact_pattern": ["caf\udce9"]}, {})


def beside_service(name, address="tcp://10.0.0.7:80"):
    """The variables that Kubernetes sets for one service."""
    protocol, _, place = address.partition("://")
    host, _, port = place.rpartition(":")
    link = f"{name}_PORT_{port}_{protocol.upper()}"
    return {
        f"{name}_SERVICE_HOST": host,
        f"{name}_SERVICE_PORT": port,
        f"{name}_SERVICE_PORT_HTTP": port,
        f"{name}_PORT": address,
        link: address,
        f"{link}_PROTO": protocol,
        f"{link}_PORT": port,
        f"{link}_ADDR": host,
    }


@pytest.mark.parametrize("name", ["HUB", "HUB_NATS", "HUB_PUBLIC", "HUB_OTLP_EXPORT"])
@pytest.mark.parametrize("address", ["tcp://10.0.0.7:80", "udp://[fd00::7]:53"])
def test_what_kubernetes_says_of_a_service_is_no_setting(name, address, caplog):
    environ = beside_service(name, address)
    assert load_settings({}, environ) == Settings()
    assert load_settings({}, environ | {"PORT": "5000"}).port == 5000
    assert load_settings({}, environ | {"HUB_PORT": "6000"}).port == 6000
    assert caplog.text == ""
