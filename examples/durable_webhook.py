"""A refund waits for approval with no process running. A signed webhook then wakes a worker.

Start a hub with this target in its settings file, and the same WEBHOOK_SECRET here:

    [[targets]]
    webhook = "http://127.0.0.1:8710/"
    secret = "whsec_..."
    kinds = ["answer_ready"]
    min-severity = "info"

    python examples/durable_webhook.py ask order-17    # asks, and exits
    python examples/durable_webhook.py serve 8710      # approve on the page, before or after this
"""

import os
import sys
from contextlib import nullcontext
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook, WebhookVerificationError

from hub.client import Client, Denied, Suspended

AGENT = "refunds"
MAX_BODY_BYTES = 1024 * 1024
hub = Client(agent=AGENT)


@hub.tool(durable=True, editable=True)
def refund(order: str, amount: float) -> None:
    print(f"Refunded {amount:.2f} for {order}", flush=True)


def handle(order: str) -> None:
    """It runs twice: once to ask, and once with the answer. The session names your checkpoint."""
    with hub.run(session_id=order) as run:
        try:
            refund(order, 40.0)
        except Denied as refusal:
            run.outcome = str(refusal)


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        size = min(int(self.headers.get("Content-Length", 0)), MAX_BODY_BYTES)
        try:
            signer = Webhook(os.environ["WEBHOOK_SECRET"])
            alert = signer.verify(self.rfile.read(size), dict(self.headers))["alert"]
        except WebhookVerificationError:
            self.send_error(401)
            return
        is_ours = (alert["kind"], alert["state"], alert["agent"]) == (
            "answer_ready",
            "firing",
            AGENT,
        )
        # Only one claim succeeds, however often the hub delivers, and to however many replicas.
        claim = hub.claim(alert["evidence"]["commandId"]) if is_ours else None
        # If even the reply fails, the claim's block hands the answer back.
        with claim or nullcontext():
            self.send_response(204)
            self.end_headers()
            if claim is not None:
                handle(claim.session_id or "")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["ask", order]:
            try:
                handle(order)
            except Suspended as waiting:
                print(waiting)
        case ["serve", port]:
            server = ThreadingHTTPServer(("127.0.0.1", int(port)), Receiver)
            print("Listening", flush=True)
            server.serve_forever()
        case _:
            sys.exit(__doc__)
