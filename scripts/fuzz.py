"""Fuzz every way in with atheris, from a producer's bytes to stored rows.

    .venv/bin/pip install atheris
    nice .venv/bin/python scripts/fuzz.py -max_total_time=240

Flags go to libFuzzer. An input that fails is saved as `crash-…`; name that file to run it again.
"""

import random
import sys
import tempfile
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

with atheris.instrument_imports(include=["hub"]):
    from tests.ingest.mutations import SAMPLES, spoil
    from tests.ingest.pipeline import DIALECTS, check

_LONGEST = 16_384


def run_one(data: bytes) -> None:
    """The first byte picks the dialect."""
    if data:
        check(DIALECTS[data[0] % len(DIALECTS)], data[1:])


def mutate(data: bytes, longest: int, seed: int) -> bytes:
    """Half of the changes keep the JSON whole, and so get past the decoder."""
    chance = random.Random(seed)
    if chance.random() < 0.5:
        return bytes(atheris.Mutate(data, longest))
    return (data[:1] + spoil(data[1:], chance))[:longest]


def main() -> None:
    arguments = [*sys.argv, f"-max_len={_LONGEST}", "-timeout=20", "-print_final_stats=1"]
    if all(argument.startswith("-") for argument in sys.argv[1:]):
        # libFuzzer ends the process itself, so the folder stays; name it to go on from there.
        corpus = Path(tempfile.mkdtemp(prefix="livehub-fuzz-"))
        for number, dialect in enumerate(DIALECTS):
            for index, sample in enumerate(SAMPLES[dialect]):
                (corpus / f"{dialect.__name__}-{index}").write_bytes(bytes([number]) + sample)
        arguments.append(str(corpus))
    atheris.Setup(arguments, run_one, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
