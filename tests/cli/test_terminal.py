import pytest

from hub.cli.display.terminal import duration, one_line


def test_no_control_character_survives():
    controls = "".join(map(chr, [*range(0x20), *range(0x7F, 0xA0), 0x2028, 0x202E, 0x2066, 0xD83D]))
    assert set(one_line(f"a{controls}b")) == set("ab \ufffd")


def test_other_scripts_and_joined_emoji_are_left_alone():
    text = "שלום 日本語 👩\u200d🔬"
    assert one_line(text) == text


@pytest.mark.parametrize(
    ("ms", "text"),
    [(0, "0ms"), (999.7, "1.0s"), (59_990, "1m00s"), (3_599_900, "1h00m"), (90_000_000, "1d01h")],
)
def test_durations_round_up_into_the_next_unit(ms, text):
    assert duration(ms) == text
