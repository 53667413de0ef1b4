"""What masking changes in real source code, and how fast it reads it.

    python -m benchmarks.masks [--show] [FOLDER…]

By default it reads the standard library, the installed packages and node_modules. `--show` prints
every line that was changed. It also plants a made-up key of each format in that code, and times
hostile text. Times are this process's CPU.
"""

import argparse
import random
import sysconfig
import time
from collections.abc import Iterator
from pathlib import Path

from hub.ingest.masking.credentials import find_credentials
from hub.ingest.masking.redact import Redactor
from hub.ingest.masking.streams import Stream, feed
from tests.ingest.masking.credentials import HOSTILE_UNITS, KEY_FORMATS, made_up

SUFFIXES = {".py", ".pyi", ".js", ".mjs", ".cjs", ".ts", ".go", ".rs", ".c", ".h", ".sh"}
SUFFIXES |= {".yaml", ".yml", ".toml"}
# The size of a large tool result.
PIECE_CHARS = 100_000
PLANTED_PER_FORMAT = 200


def source_files(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.rglob("*")):
        is_nested = "site-packages" in path.relative_to(folder).parts
        if path.suffix in SUFFIXES and not is_nested and path.is_file():
            yield path


def is_test(path: Path) -> bool:
    """Tests are counted apart, since they hold passwords and keys on purpose."""
    in_tests = {"test", "tests", "testdata", "idle_test"} & set(path.parts)
    return bool(in_tests) or "_test." in path.name or ".test." in path.name


def measure(title: str, paths: list[Path], show: bool) -> list[str]:
    """Prints one row, and returns a sample of the lines that stayed."""
    redactor, sample = Redactor(), []
    chars = lines = changed = 0
    seconds = 0.0
    for path in paths:
        text = path.read_text(errors="replace")
        chars, lines = chars + len(text), lines + text.count("\n")
        pieces = [text[at : at + PIECE_CHARS] for at in range(0, len(text), PIECE_CHARS)]
        started = time.process_time()
        masked = [redactor.text(piece) for piece in pieces]
        seconds += time.process_time() - started
        if masked == pieces:
            sample.append(text[:2000])
            continue
        for start, end in sorted(set(find_credentials(text))):
            changed += 1
            if show:
                before = text[max(0, start - 50) : start].rpartition("\n")[2].lstrip()
                after = text[end : end + 20].partition("\n")[0]
                print(f"  {path.name}: {before}«{text[start:end][:50]!r}»{after}")
    if chars:
        size = f"{len(paths):,} files, {chars / 1e6:.0f} MB, {lines:,} lines"
        print(f"{title}: {size}; {changed:,} masks; {chars / 1e6 / seconds:.0f} MB/s")
    return sample


def plant_keys(sample: list[str]) -> None:
    chance, redactor, missed = random.Random(1), Redactor(), []
    for template in KEY_FORMATS:
        for _ in range(PLANTED_PER_FORMAT):
            key, secret = made_up(template, chance)
            before, _, after = chance.choice(sample).partition(" ")
            if secret in redactor.text(f"{before} {key} {after}"):
                missed.append(key)
    planted = len(KEY_FORMATS) * PLANTED_PER_FORMAT
    print(f"Made-up keys of {len(KEY_FORMATS)} formats: {len(missed)} of {planted:,} were missed")
    for key in missed:
        print(f"  {key}")


def time_hostile_text() -> None:
    def seconds_a_megabyte(unit: str, size: int) -> float:
        text = unit * (size // len(unit))
        started = time.process_time()
        Redactor().text(text)
        return (time.process_time() - started) * 1e6 / size

    worst = max(HOSTILE_UNITS, key=lambda unit: seconds_a_megabyte(unit, 50_000))
    small, large = (seconds_a_megabyte(worst, size) for size in (100_000, 1_000_000))
    print(f"The slowest hostile text, {worst!r} repeated: {small:.2f} s a MB at 100 KB,", end=" ")
    print(f"{large:.2f} at 1 MB")


def time_hostile_tokens() -> None:
    def seconds_a_megabyte(unit: str, size: int) -> float:
        text, redactor, stream = unit * (size // len(unit)), Redactor(), Stream()
        started = time.process_time()
        for at in range(0, len(text), 8):
            feed(redactor, stream, text[at : at + 8])
        return (time.process_time() - started) * 1e6 / size

    worst = max(HOSTILE_UNITS, key=lambda unit: seconds_a_megabyte(unit, 50_000))
    took = seconds_a_megabyte(worst, 1_000_000)
    print(f"The slowest in tokens of 8 characters, {worst!r} repeated: {took:.2f} s a MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--show", action="store_true")
    parser.add_argument("folders", nargs="*", type=Path)
    arguments = parser.parse_args()
    installed = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib")]
    sample = []
    for folder in arguments.folders or [*installed, Path("node_modules")]:
        paths = list(source_files(folder))
        sample += measure(folder.name, [p for p in paths if not is_test(p)], arguments.show)
        measure(f"{folder.name}, its tests", [p for p in paths if is_test(p)], arguments.show)
    plant_keys(sample)
    time_hostile_text()
    time_hostile_tokens()


if __name__ == "__main__":
    main()
