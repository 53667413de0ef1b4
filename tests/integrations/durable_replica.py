"""A replica for durable_fleet.py that runs the guide's own examples. Jobs take turns among them."""

import asyncio
import functools
import gc
import inspect
import os
import re
from pathlib import Path

from hub.client import default_client
from tests.client.durable_fleet import AGENT, ASKED, take_effect
from tests.integrations import replaying

GUIDE = Path(__file__).parents[2] / "docs/guides/durable-frameworks.md"
EXAMPLES = re.findall(r"^```python\n(.*?)^```", GUIDE.read_text("utf-8"), re.DOTALL | re.MULTILINE)
MODELS = [replaying.LangChainModel, replaying.AgentsModel, replaying.pydantic_model]

# The examples' imports come before the fork, so that a replica starts at once.
exec("\n".join(re.findall(r"^from .*", "".join(EXAMPLES), re.MULTILINE)), {})


def refund(job: str, amount: int) -> str:
    """Pay it back."""
    take_effect(job, amount)
    return "refunded"


def save(key, text):
    Path(f"{key}.new").write_text(text)
    Path(f"{key}.new").replace(key)


@functools.cache
def example(index):
    names = {"refund": refund, "save": save, "load": lambda key: Path(key).read_text()}
    names["model"] = MODELS[index]()
    exec(EXAMPLES[index], names)
    return names


def call(job, name, *args):
    result = example(int(job.partition("-")[2]) % len(EXAMPLES))[name](*args)
    if inspect.iscoroutine(result):
        asyncio.run(result)


def main(env, jobs):
    # A collection would go through all that the frameworks have loaded.
    gc.freeze()
    os.environ.update(env)
    os.chdir(env["FLEET_FOLDER"])
    for job in jobs:
        call(job, "ask", job, replaying.prompt([("refund", {"job": job, "amount": ASKED})]))
    if not jobs:
        default_client().work(AGENT, lambda claim: call(claim.session_id, "go_on", claim))
    assert default_client().flush(60)
