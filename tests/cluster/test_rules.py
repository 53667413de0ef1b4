"""A rule that one hub was given holds on the other, also once the first has died."""

from tests.cluster.servers import healthy_hubs, until
from tests.support import call, tool_start


def test_a_rule_outlasts_the_hub_that_took_it(nats, stream):
    with healthy_hubs(2, "--nats", nats.url, "--nats-stream", stream) as (first, second):
        rule = {"kind": "tool_slow", "tool": "search", "after": "50ms"}
        added = call(first, "POST", "/api/rules", json={"rule": rule}).json()
        first.kill()
        assert second.get("/api/rules")["rules"] == [added]
        second.send([tool_start()])
        (alert,) = until(lambda: second.get("/api/alerts")["alerts"])
        assert alert["thresholdMs"] == 50
        tried = call(second, "POST", "/api/rules/try", json={"rule": rule, "lastMs": 600_000})
        assert tried.json()["runs"] == [alert["run"]]
