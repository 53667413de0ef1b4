"""Durable waits and edits, through the Python client."""

import threading
from decimal import Decimal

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
