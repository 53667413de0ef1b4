"""The OTLP export, and references to earlier inputs, go on when a hub dies."""

from tests.cluster.servers import healthy, healthy_hubs, lease_holder, until
from tests.outputs.notify.receiver import Receiver
from tests.outputs.otlp.test_export import attributes, spans_in
from tests.support import call, event


def test_the_next_lease_holder_sends_what_is_owed(nats, stream):
    def exported():
        return [attributes(span) for span in spans_in(list(collector.accepted))]

    with Receiver(lambda request: 200) as collector:
        flags = ("--nats", nats.url, "--nats-stream", stream, "--otlp-export", collector.url)
        with healthy_hubs(2, *flags) as hubs:
            victim = lease_holder(hubs)
            (other,) = (hub for hub in hubs if hub is not victim)
            first = event("llm_start", "taken", input={"system": "kelp"}, inputRef={"id": "a"})
            victim.send([first, event("run_end", "taken")])
            until(lambda: other.get("/api/otlp-export")["exportedRuns"] == 1)
            collector.answer = lambda request: 400 if request.body else 200
            victim.send([event("run_end", "refused")])
            until(lambda: other.get("/api/otlp-export")["givenUpRuns"] == 1)
            collector.answer = lambda request: 503
            victim.send([event("run_end", "owed")])
            until(lambda: other.get("/api/otlp-export")["state"] == "retrying")
            victim.kill()
            collector.answer = lambda request: 200
            start = event("llm_start", "later", inputRef={"base": "a", "parts": ["system"]})
            healthy(other).send([start, event("run_end", "later")])
            until(lambda: other.get("/api/otlp-export")["behind"] == 0)
            assert call(other, "POST", "/api/otlp-export/resend").status_code == 202
            until(lambda: other.get("/api/otlp-export")["exportedRuns"] == 4)
    runs = {span.get("livehub.run_id") for span in exported()}
    assert runs == {None, "taken", "refused", "owed", "later"}
    assert "kelp" in exported()[-3]["gen_ai.system_instructions"]
