"""A real OpenID Connect provider on loopback: npm's `oidc-provider`."""

import contextlib
import json
import subprocess
from pathlib import Path

import httpx2

from tests.support import NO_CERTIFICATES, PATIENCE

# With characters that must be encoded on their way to the provider.
SECRET = "a+client/secret:that%is=long-enough"
ACCOUNTS = {
    "ana": {"email": "ana@example.com", "email_verified": True, "groups": ["sre", "staff"]},
    "ben": {"email": "ben@example.com", "email_verified": True, "groups": ["staff"]},
    "eve": {"email": "eve@elsewhere.example", "email_verified": True, "groups": []},
}


class Provider:
    def __init__(self, issuer):
        self.issuer = issuer
        # The start of a hub's settings file.
        self.settings = (
            f'[oidc]\nissuer = "{issuer}"\nclient-id = "livehub"\nclient-secret = "{SECRET}"\n'
        )

    def serve(self, *hub_urls, accounts=ACCOUNTS, method="client_secret_basic", **faults):
        """Take sign-ins for these hubs. `tests/provider.mjs` has the faults."""
        client = {
            "client_id": "livehub",
            "client_secret": SECRET,
            "redirect_uris": [f"{url}/auth/callback" for url in hub_urls],
            "token_endpoint_auth_method": method,
        }
        setup = json.dumps({"client": client, "accounts": accounts, **faults})
        with httpx2.Client(trust_env=False, timeout=PATIENCE, verify=NO_CERTIFICATES) as http:
            http.post(f"{self.issuer}/test", content=setup).raise_for_status()

    def callback_for(self, client, account, start="/auth/login"):
        """Sign in at the provider with an HTTP client. Gives the address that it returns to."""
        answer = client.get(start, follow_redirects=True)
        answer = client.post(answer.url, data={"account": account})
        while str(answer.next_request.url).startswith(self.issuer):
            answer = client.send(answer.next_request)
        return answer.next_request.url


@contextlib.contextmanager
def running_provider(node):
    """`node` is the program's path."""
    command = [node, Path(__file__).with_suffix(".mjs")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        issuer = process.stdout.readline().decode().strip()
        assert issuer, "the provider did not start; scripts/test installs it"
        yield Provider(issuer)


def sign_in_as(page, account):
    """From the hub's sign-in page, in a browser."""
    page.get_by_role("link", name="single sign-on").click()
    page.get_by_label("Account").fill(account)
    page.get_by_role("button", name="Continue").click()
