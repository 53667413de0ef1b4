"""Short ways to write what agents send, and to find it on the page."""

import uuid

from playwright.sync_api import expect

from tests.support import call, send_batch, socket

CONTROLS = ["cancel", "cancel_call", "pause", "answer"]


class Agent:
    """One run of an agent. `event` builds an event, and `send` also sends it."""

    def __init__(self, hub, name, run_id=None, source="test", **meta):
        self.hub, self.source = hub, source
        self.meta = {"runId": run_id or f"{name}-1", "agent": name, **meta}

    def event(self, type, at=None, **payload):
        clock = {} if at is None else {"wallClockMs": 1_700_000_000_000 + at}
        return {"type": type, "payload": payload, "meta": self.meta | clock}

    def send(self, type, at=None, **payload):
        return self.send_all([self.event(type, at, **payload)])

    def send_all(self, events):
        assert self.hub.send(events, source=self.source)["rejected"] == []
        return self

    def call(self, id, name, start=None, end=None, args=None, **ending):
        return [
            self.event("tool_start", start, toolCallId=id, toolName=name, args=args),
            self.event("tool_end", end, toolCallId=id, **ending),
        ]

    @property
    def url(self):
        (run,) = self.hub.get("/api/runs", source=self.source, runId=self.meta["runId"])["runs"]
        return f"{self.hub.url}/runs/{run['id']}"


def fresh(hub, name, **meta):
    """An agent with ids that no other test on a shared hub has used."""
    return Agent(hub, name, uuid.uuid4().hex, **{"sessionId": str(uuid.uuid4()), **meta})


def obedient(hub, name, **meta):
    return fresh(hub, name, **meta).send("run_start", controls=CONTROLS)


def asking(hub, name, args, **wait):
    agent = obedient(hub, name).send("tool_start", toolCallId="c", toolName="shell", args=args)
    return agent.send("wait_start", **{"waitId": "w", "toolCallId": "c", "ask": "approval", **wait})


def commands(agent):
    return agent.hub.get(agent.url.replace(agent.hub.url, "/api"))["commands"]


def obey(agent, action, **result):
    """Confirm the latest command, once it is this one."""
    *_, command = agent.hub.wait_for(
        lambda: [c for c in commands(agent) if (c["action"], c["state"]) == (action, "pending")]
    )
    agent.send("command_result", **{"commandId": command["id"], "status": "applied", **result})
    return command


def command(agent, action, **fields):
    """What a colleague does from elsewhere."""
    path = agent.url.replace(agent.hub.url, "/api")
    answer = call(agent.hub, "POST", f"{path}/commands", json={"action": action, **fields})
    assert answer.status_code == 202, answer.text


def die(hub, source, events):
    """Send events as a process that is then gone."""
    with socket(hub, f"/ws/ingest?source={source}") as ws:
        send_batch(ws, 1, events, epoch=uuid.uuid4().hex)


def needs(page):
    return page.get_by_role("region", name="Needs you").locator(".need")


def live_runs(page):
    return page.get_by_role("list", name="Live runs").get_by_role("listitem")


def steps(page):
    return page.get_by_role("list", name="Waterfall").get_by_role("button")


def details(page):
    return page.get_by_role("complementary", name="Details")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def press(control, key="Enter"):
    """Press a key on a button once it is armed, which `Locator.press` does not wait for."""
    expect(control).to_be_enabled()
    control.press(key)


def forgive(complaints, *causes):
    """Drop the browser's own reports of requests that the test meant to fail."""
    complaints[:] = [text for text in complaints if not any(cause in text for cause in causes)]
