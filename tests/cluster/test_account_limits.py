"""On a NATS account with limits, a cluster works or says why it cannot."""

import contextlib
import io
import random

import pytest

from hub.log.jetstream import Broker, JetStreamLog, Snapshot, StreamPlan
from tests.cluster.servers import Nats, health, healthy, until
from tests.log.logs import closing, eventually, jetstream_log, running
from tests.outputs.notify.receiver import SECRET, Receiver, failure


@contextlib.contextmanager
def account(program, folder, limits):
    config = f"""
        accounts {{ team {{ jetstream {{ {limits} }}, users: [{{ user: hub, password: p }}] }} }}
        no_auth_user: hub
    """
    with Nats(program, folder, config) as nats:
        yield nats


@pytest.mark.process
def test_webhooks_are_sent_within_the_limits_that_the_docs_ask_for(
    nats_program, tmp_path, start_hub
):
    limits = "max_bytes_required: true, max_streams: 4, max_file: 1GB"
    with account(nats_program, tmp_path, limits) as nats, Receiver() as receiver:
        flags = ("--nats", nats.url, "--webhook", receiver.url, "--webhook-secret", SECRET)
        hub = healthy(start_hub(*flags))
        hub.send([failure("r1")])
        until(lambda: receiver.accepted)
        assert health(hub)["leaseHolder"]
        hub.stop()


@pytest.mark.parametrize(
    ("limits", "refused", "cure"),
    [
        ("max_streams: 1", "livehub-lease", "raise the account's max_streams"),
        ("max_streams: 2", "livehub-checkpoint", "raise the account's max_streams"),
        ("max_file: 100MB", "livehub", "lower --nats-max-size"),
    ],
)
async def test_a_log_that_has_no_room_says_so(nats_program, tmp_path, limits, refused, cure):
    """Its problem is what /healthz and the page show."""
    with account(nats_program, tmp_path, limits) as nats:
        log_id, problem = "", None
        while problem is None:
            log = JetStreamLog(Broker((nats.url,)), StreamPlan("livehub"), log_id, 0)
            async with closing(log), running(log.run()) as finding:
                await eventually(lambda log=log, finding=finding: finding.done() or log.problem)
                log_id, problem = finding.done() and finding.result(), log.problem
    assert f"no room for {refused}:" in problem
    assert cure in problem


async def test_the_bucket_of_snapshots_grows_with_them(nats_program, tmp_path):
    with account(nats_program, tmp_path, "max_bytes_required: true, max_file: 100MB") as nats:
        async with jetstream_log(nats.url, "log", max_bytes=100_000) as log:
            for position, size in enumerate((1000, 5_000_000, 6_000_000), 1):
                content, fetched = random.Random(size).randbytes(size), io.BytesIO()
                await log.snapshots.put(Snapshot(position), io.BytesIO(content))
                await log.snapshots.get(await log.snapshots.find(), fetched)
                assert fetched.read() == content
