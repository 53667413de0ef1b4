"""A replica in plain Python, for durable_fleet.py."""

from contextlib import suppress

from hub.client import Client, Denied, Suspended
from tests.client.durable_fleet import AGENT, ASKED, serve, take_effect

client = Client(agent=AGENT, exit_timeout=60)


@client.tool(durable=True, editable=True)
def refund(job: str, amount: int):
    take_effect(job, amount)


def handle(job):
    with suppress(Suspended), client.run(session_id=job), suppress(Denied):
        refund(job, ASKED)


if __name__ == "__main__":
    serve(handle, lambda: client.work(AGENT, lambda claim: handle(claim.session_id)))
