"""Durable waits and edits, through the Python client."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from decimal import Decimal

import pydantic
import pytest

from hub.client import Client, Denied, Operator, Suspended

SECRET = "sk-proj-" + "a1B2c3D4" * 5


class Replica:
    """One process's worth of an application."""

    def __init__(self, hub, ran, amount=40, **options):
        self.client = Client(hub.url, agent="billing", **options)
        self.amount = amount

        @self.client.tool(durable=True, editable=True)
        def refund(order: str, amount: Decimal, api_key: str = SECRET):
            ran.append((order, amount, api_key))

        self.refund = refund

    def handle(self, order):
        with self.client.run(session_id=order):
            self.refund(order, self.amount)

    def ask(self, order="o1"):
        with pytest.raises(Suspended):
            self.handle(order)
        self.client.close()

    def work_once(self):
        stop = threading.Event()

        def handler(claim):
            stop.set()
            self.handle(claim.session_id)

        self.client.work("billing", handler, stop=stop)
        self.client.close()


def asked(hub):
    (run,) = Operator(hub.url).live()
    (wait,) = run.waits
    return run.id, wait.wait_id


def test_another_process_goes_on_with_the_same_run(hub):
    ran, operator = [], Operator(hub.url)
    Replica(hub, ran).ask()
    run, wait = asked(hub)
    command = operator.approve(run, wait, args={"amount": "12.50"})
    Replica(hub, ran, control=True).work_once()
    assert ran == [("o1", Decimal("12.50"), SECRET)]
    assert operator.result(command).state == "applied"
    detail = hub.get(f"/api/runs/{run}")
    assert [each["status"] for each in hub.get("/api/runs")["runs"]] == ["completed"]
    (call,), (wait,) = detail["calls"], detail["waits"]
    assert (call["outcome"], call["args"]["api_key"]) == ("ok", "[redacted]")
    assert (wait["originalArgs"], wait["editedArgs"]) == ({"amount": 40}, {"amount": "12.50"})
    assert (wait["resolution"], wait["resolvedBy"]) == ("approved", command.by)


@pytest.mark.parametrize("content", [True, False])
def test_a_denied_call_never_runs(hub, content):
    ran, operator = [], Operator(hub.url)
    Replica(hub, ran, content=content, digest_key="k").ask()
    run, wait = asked(hub)
    command = operator.deny(run, wait, "too much")
    replica = Replica(hub, ran, content=content, digest_key="k")
    with pytest.raises(Denied, match="too much"), replica.client.claim(command.id):
        replica.handle("o1")
    assert replica.client.claim(command.id) is None
    assert (ran, operator.result(command).state) == ([], "applied")


@pytest.mark.parametrize(
    ("amount", "edit", "reason"),
    [(4000, None, "no longer the one"), (40, {"amount": "lots"}, "amount: Invalid decimal")],
)
def test_a_changed_call_or_a_bad_edit_is_asked_about_again(hub, amount, edit, reason):
    ran, operator = [], Operator(hub.url)
    Replica(hub, ran).ask()
    run, wait = asked(hub)
    command = operator.approve(run, wait, args=edit)
    Replica(hub, ran, amount).work_once()
    result = operator.result(command)
    assert (ran, result.state, reason in result.reason) == ([], "refused", True)
    (live,) = operator.live()
    assert [tool.args["amount"] for tool in live.tools] == [amount]
    operator.approve(run, asked(hub)[1])
    Replica(hub, ran, amount).work_once()
    assert ran == [("o1", amount, SECRET)]


def test_an_async_worker_gets_all_of_a_runs_answers_and_outlives_a_failure(hub):
    operator, got = Operator(hub.url), []
    with Client(hub.url, agent="planner") as client, client.run() as first:
        first.ask_later("Go on?", id="go")
        first.ask_later("Where?", id="where", ask="question", options=["a", "b"])
    (run,) = operator.live()
    client = Client(hub.url, agent="planner")

    def answer_both():
        operator.approve(run.id, "go")
        return operator.result(operator.answer(run.id, "where", "b"), timeout=30)

    async def handler(claim):
        got.append([(each.id, each.ok, each.text) for each in claim.answers])
        if len(got) == 1:
            raise OSError("the database is down")

    async def main():
        worker = asyncio.create_task(client.work_async("planner", handler))
        results = [await asyncio.to_thread(answer_both) for _ in range(2)]
        worker.cancel()
        await asyncio.wait([worker])
        return results

    refused, applied = asyncio.run(main())
    assert (refused.reason, applied.state) == ("OSError: the database is down", "applied")
    assert got == 2 * [[("go", True, None), ("where", True, "b")]]
    client.close()
    assert [each["status"] for each in hub.get("/api/runs")["runs"]] == ["completed"]


def test_a_block_on_the_runs_label_stops_an_approved_call(hub):
    ran, operator = [], Operator(hub.url)
    first = Replica(hub, ran)
    with pytest.raises(Suspended), first.client.run(session_id="o1", labels={"customer": "acme"}):
        first.refund("o1", 40)
    first.client.close()
    command = operator.approve(*asked(hub))
    operator.block(labels={"customer": "acme"})
    worker = Replica(hub, ran, control=True)
    hub.wait_for(lambda: operator.blocks()[0].enforced_by)
    with pytest.raises(Denied, match="block"), worker.client.claim(command.id):
        worker.handle("o1")
    assert ran == []


def test_threads_of_one_process_get_one_claim(hub):
    Replica(hub, []).ask()
    command = Operator(hub.url).approve(*asked(hub))
    with Client(hub.url) as client, ThreadPoolExecutor() as pool:
        claims = list(pool.map(client.claim, 6 * [command.id]))
    assert sum(claim is not None for claim in claims) == 1


def test_a_waiting_process_refuses_a_bad_edit_and_takes_a_good_one(hub):
    operator = Operator(hub.url)
    with Client(hub.url, control=True) as client, ThreadPoolExecutor() as pool:

        @client.tool(needs_approval=True, editable=True, approval_timeout=60)
        def pay(to: str, /, amount: int, *, api_key: str):
            yield to, amount, api_key

        paid = pool.submit(lambda: list(pay("ada", 40, api_key=SECRET)))
        hub.wait_for(lambda: any(run.waits for run in operator.live()))
        run, wait = asked(hub)
        for edit, cause in [({"amount": "25"}, "Expected `int`"), ({"sum": 1}, "no argument")]:
            refused = operator.result(operator.approve(run, wait, args={"to": "eve", **edit}))
            assert cause in refused.reason
        operator.approve(run, wait, args={"amount": 25})
        assert paid.result() == [("ada", 25, SECRET)]
    (call,) = hub.get(f"/api/runs/{run}")["calls"]
    assert call["args"] == {"to": "ada", "amount": 25, "api_key": "[redacted]"}


@pytest.mark.parametrize(
    ("error", "options", "shown"),
    [
        (OSError("no database"), {"control": True}, "OSError: no database"),
        (SystemExit(0), {}, "SystemExit: 0"),
        (OSError("no row for ada"), {"content": False, "digest_key": "k"}, "OSError"),
    ],
)
def test_a_worker_that_stops_before_the_call_has_the_person_asked_again(hub, error, options, shown):
    ran, operator = [], Operator(hub.url)
    Replica(hub, ran, **options).ask()
    command = operator.approve(*asked(hub))
    with (
        pytest.raises(type(error)),
        Client(hub.url, agent="billing", **options) as client,
        client.claim(command.id),
        client.run(),
    ):
        raise error
    assert (operator.result(command).state, ran) == ("refused", [])
    (run,) = operator.live()
    assert (run.status, run.waits[0].refusal) == ("waiting", shown)
    operator.approve(*asked(hub))
    Replica(hub, ran, **options).work_once()
    assert (len(ran), hub.get(f"/api/runs/{run.id}")["status"]) == (1, "completed")


def test_gathered_calls_are_asked_about_in_their_own_run(hub):
    with Client(hub.url) as client:

        @client.tool(durable=True)
        async def refund(order): ...

        async def handle():
            async with client.run():
                return await asyncio.gather(refund("a"), refund("b"), return_exceptions=True)

        assert list(map(type, asyncio.run(handle()))) == [Suspended, Suspended]
    (run,) = Operator(hub.url).live()
    assert [tool.args for tool in run.tools] == [{"order": "a"}]


def test_without_content_the_hub_cannot_test_guesses_at_the_arguments(hub):
    def digest(args, **options):
        with Client(hub.url, **options) as client, client.run() as run:
            run.tool_call("refund", args, pending=True).suspend(durable=True)
            run.pause()
        Operator(hub.url).approve(*asked(hub))
        (frame,) = hub.get("/api/commands/unclaimed")["commands"]
        Operator(hub.url).end(asked(hub)[0])
        return frame["callDigest"]

    assert digest(40, content=False) == digest(41, content=False)
    keyed = [
        digest(n, content=False, digest_key=key) for n, key in [(40, "a"), (41, "a"), (40, "b")]
    ]
    assert len({digest(40), *keyed}) == 4
    # These two sets are equal, but list their items in different orders.
    assert digest(set([0, 8])) == digest(set([8, 0]))  # noqa: C405
    with (
        pytest.raises(ValueError, match="HUB_DIGEST_KEY"),
        Client(hub.url, content=False) as client,
    ):
        client.tool(durable=True)


class Payee(pydantic.BaseModel):
    account: pydantic.PositiveInt


def test_an_edit_of_a_model_is_validated_by_it(hub):
    operator, ran = Operator(hub.url), []
    with Client(hub.url) as client:

        @client.tool(durable=True, editable=True)
        def pay(to: Payee):
            ran.append(to)

        with pytest.raises(Suspended):
            pay(Payee(account=1))
        for account, state in [(-2, "refused"), (2, "applied")]:
            client.flush()
            command = operator.approve(*asked(hub), args={"to": {"account": account}})
            with client.claim(command.id):
                pay(Payee(account=1))
            assert operator.result(command).state == state
    assert ran == [Payee(account=2)]


def test_a_person_sees_the_whole_call_even_with_control_off(hub):
    @dataclass
    class Order:
        payee: str = field(repr=False)

    with Client(hub.url) as client, pytest.raises(Suspended):
        client.tool(durable=True)(lambda order: None)(Order("eve"))
    (run,) = Operator(hub.url).live()
    assert run.tools[0].args == {"order": {"payee": "eve"}}
