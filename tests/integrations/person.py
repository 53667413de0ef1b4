"""Someone at the hub who answers every approval of one source."""

import asyncio

from tests.client.support import PATIENT
from tests.support import call


class Person:
    """`approved` and `denied` are the arguments that the hub showed for each answer."""

    def __init__(self, hub, source):
        self._hub, self._source = hub, source
        self.approved, self.denied = [], []

    async def attend(self, work, decide=lambda args: True):
        task, answered = asyncio.ensure_future(work), set()
        async with asyncio.timeout(3 * PATIENT):
            while not (await asyncio.wait([task], timeout=0.02))[0]:
                await asyncio.to_thread(self._answer_all, decide, answered)
        return task.result()

    def _answer_all(self, decide, answered):
        for run in self._hub.get("/api/live", source=self._source)["runs"]:
            shown = {tool["toolCallId"]: tool["args"] for tool in run["tools"]}
            for wait in run["waits"]:
                if wait["answerable"] and wait["waitId"] not in answered:
                    answered.add(wait["waitId"])
                    args = shown[wait["toolCallId"]] if wait["toolCallId"] else None
                    yes = decide(args)
                    (self.approved if yes else self.denied).append(args)
                    command = {"action": "approve" if yes else "deny", "waitId": wait["waitId"]}
                    path = f"/api/runs/{run['id']}/commands"
                    assert call(self._hub, "POST", path, json=command).status_code == 202
