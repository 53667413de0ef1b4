"""A person at the hub, who sends commands to one client's runs."""

import json
import urllib.request

from tests.client.support import PATIENT, View


class Operator(View):
    def until(self, probe):
        return self.hub.wait_for(probe, PATIENT)

    def find(self, test=lambda run: True, agent="tester"):
        def probe():
            runs = self.hub.get("/api/live", source=self.client.source, agent=agent)["runs"]
            return next(filter(test, runs), None)

        return self.until(probe)

    def send(self, run, action, **fields):
        body = json.dumps({"action": action, **fields}).encode()
        request = urllib.request.Request(f"{self.hub.url}/api/runs/{run['id']}/commands", body)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
            return json.load(answer)["id"]

    def result(self, id):
        def settled():
            command = self.hub.get(f"/api/commands/{id}")
            return command["state"] in ("applied", "refused") and command

        command = self.until(settled)
        return command["state"], command["reason"]

    def do(self, run, action, **fields):
        return self.result(self.send(run, action, **fields))

    def answer(self, action, **fields):
        run = self.find(lambda run: run["waits"])
        return self.do(run, action, waitId=run["waits"][0]["waitId"], **fields)

    def cancel_call(self):
        run = self.find(lambda run: run["tools"])
        return self.do(run, "cancel_call", toolCallId=run["tools"][0]["toolCallId"])


APPLIED, ABANDONED = ("applied", None), ("applied", "abandoned")
