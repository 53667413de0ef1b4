"""A released client goes on working beside blocks, and is listed as not enforcing them."""

from hub.client import Operator
from tests.compat import release

PROGRAM = """
import json, os, urllib.request
from hub.client import Client

client = Client(source="old", control=True)
with client.run():
    client.tool(name="deploy")(lambda: None)()
    assert client.flush(30)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    (block,) = json.load(opener.open(os.environ["HUB_URL"] + "/api/blocks"))["blocks"]
    print(block["enforcedBy"], block["notEnforcedBy"])
"""


def test_a_released_client_is_listed_as_not_enforcing(hub, tmp_path):
    Operator(hub.url, token="").block(tool="deploy")
    source = release.unpack(tmp_path, release.SECOND)
    assert release.run_python(source, "-c", PROGRAM, HUB_URL=hub.url) == "[] ['old']\n"
