import os
import subprocess
import sys

import httpx2

from hub.client import Operator
from tests.client.support import ROOT, run_python
from tests.support import free_ports

EXAMPLE = "examples/durable_webhook.py"
SECRET = "whsec_" + "c2VjcmV0" * 4


def test_a_signed_webhook_wakes_a_worker(start_hub, tmp_path):
    (port,) = free_ports(1)
    address = f"http://127.0.0.1:{port}/"
    settings = tmp_path / "hub.toml"
    settings.write_text(
        f'[[targets]]\nwebhook = "{address}"\nsecret = "{SECRET}"\n'
        'kinds = ["answer_ready"]\nmin-severity = "info"\n'
    )
    hub = start_hub("--config", settings)
    assert run_python(hub.url, EXAMPLE, "ask", "order-17").stdout == "refund waits for approval\n"
    env = {**os.environ, "HUB_URL": hub.url, "WEBHOOK_SECRET": SECRET}
    command = [sys.executable, EXAMPLE, "serve", str(port)]
    with subprocess.Popen(command, env=env, cwd=ROOT, stdout=subprocess.PIPE, text=True) as worker:
        try:
            assert worker.stdout.readline() == "Listening\n"
            assert httpx2.post(address, json={}, trust_env=False).status_code == 401
            operator = Operator(hub.url)
            (run,) = operator.live()
            operator.approve(run.id, run.waits[0].wait_id, args={"amount": 25})
            hub.wait_for(lambda: hub.get(f"/api/runs/{run.id}")["status"] == "completed", 60)
        finally:
            worker.kill()
        assert worker.stdout.read() == "Refunded 25.00 for order-17\n"
