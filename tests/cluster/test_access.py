"""Credentials, TLS and settings."""

import base64
import json
import os
import subprocess
import sys
from urllib.parse import quote

import nkeys
import pytest
import trustme

from hub.history.store import Saved
from hub.log.jetstream import JetStreamLog
from hub.project.cluster import make_log
from hub.settings import load_settings
from hub.wire.base import InvalidInputError
from tests.cluster.servers import Nats, health, healthy
from tests.log.logs import closing, eventually, running

PASSWORD = "s3cret,@/word"


def log_for(**flags) -> JetStreamLog:
    return make_log(load_settings(flags, {}), Saved())


async def outcome(**flags):
    """None if the log could make its stream, else why not."""
    async with closing(log := log_for(**flags)), running(log.run()) as finding:
        await eventually(lambda: finding.done() or log.problem)
        return log.problem


@pytest.mark.process
def test_a_password_is_used_and_never_shown(nats_program, tmp_path, start_hub):
    config = f'authorization {{ user: hub, password: "{PASSWORD}" }}'
    with Nats(nats_program, tmp_path, config) as nats:
        right = nats.url.replace("//", f"//hub:{quote(PASSWORD, safe='')}@")
        good = healthy(start_hub(env={"HUB_NATS": right}))
        bad = start_hub("--nats", right.replace("word", "guess"))
        assert health(bad)["error"] == "cannot reach NATS: authorization violation"
    for hub in (good, bad):
        shown = json.dumps(health(hub))
        hub.stop()
        assert "s3cret" not in shown + hub.log


async def test_a_token(nats_program, tmp_path):
    with Nats(nats_program, tmp_path, "authorization { token: sesame }") as nats:
        assert await outcome(nats=[nats.url.replace("//", "//sesame@")]) is None
        assert "authorization violation" in await outcome(nats=[nats.url])


async def test_tls_in_both_directions(nats_program, tmp_path):
    authority = trustme.CA()
    ca, server, client = (tmp_path / name for name in ("ca.pem", "server.pem", "client.pem"))
    authority.cert_pem.write_to_path(ca)
    for path in (server, client):
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(path)
    config = f'tls {{ cert_file: "{server}", key_file: "{server}", ca_file: "{ca}", verify: true }}'
    with Nats(nats_program, tmp_path, config) as nats:
        urls = [nats.url.replace("nats:", "tls:")]
        assert await outcome(nats=urls, nats_ca=ca, nats_cert=client) is None
        assert "not trusted" in await outcome(nats=urls, nats_cert=client)
        assert "cannot reach NATS" in await outcome(nats=urls, nats_ca=ca)


async def test_tls_is_never_given_up(nats):
    assert "secure connection" in await outcome(nats=[nats.url.replace("nats:", "tls:")])


def key_pair(kind):
    return nkeys.from_seed(nkeys.encode_seed(os.urandom(32), kind))


def jwt(issuer, subject, **claims):
    def part(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    body = {"iss": issuer.public_key.decode(), "sub": subject.public_key.decode()}
    pieces = {"typ": "JWT", "alg": "ed25519-nkey"}, body | {"nats": {"version": 2, **claims}}
    signed = b".".join(part(json.dumps(piece).encode()) for piece in pieces)
    return (signed + b"." + part(issuer.sign(signed))).decode()


async def test_a_credentials_file(nats_program, tmp_path):
    operator, user = key_pair(nkeys.PREFIX_BYTE_OPERATOR), key_pair(nkeys.PREFIX_BYTE_USER)
    system, account = key_pair(nkeys.PREFIX_BYTE_ACCOUNT), key_pair(nkeys.PREFIX_BYTE_ACCOUNT)
    unlimited = dict.fromkeys(("subs", "data", "payload"), -1)
    limits = unlimited | dict.fromkeys(("conn", "disk_storage", "streams", "consumer"), -1)
    config = f"""
        operator: "{jwt(operator, operator, type="operator")}"
        system_account: {system.public_key.decode()}
        resolver: MEMORY
        resolver_preload {{
          {system.public_key.decode()}: "{jwt(operator, system, type="account")}"
          {account.public_key.decode()}: "{jwt(operator, account, type="account", limits=limits)}"
        }}"""
    (creds := tmp_path / "hub.creds").write_text(
        f"-----BEGIN NATS USER JWT-----\n{jwt(account, user, type='user', **unlimited)}\n"
        "------END NATS USER JWT------\n\n"
        f"-----BEGIN USER NKEY SEED-----\n{user.seed.decode()}\n------END USER NKEY SEED------\n"
    )
    with Nats(nats_program, tmp_path, config) as nats:
        assert await outcome(nats=[nats.url], nats_creds=creds) is None
        assert "authorization violation" in await outcome(nats=[nats.url])
    creds.write_text("not credentials\n")
    with pytest.raises(InvalidInputError, match="not a NATS credentials file"):
        log_for(nats=[nats.url], nats_creds=creds)


async def test_more_replicas_than_servers(nats, stream):
    assert "replicas" in await outcome(nats=[nats.url], nats_stream=stream, nats_replicas="3")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"nats": ["http://hub:s3cret@127.0.0.1"]}, "expected nats://"),
        ({"nats": ["nats://hub:s3cret/x@127.0.0.1"]}, "percent-encoded"),
        ({"nats": ["nats://127.0.0.1,"]}, "expected nats://"),
        ({"nats_stream": "a.b"}, "letters, digits"),
        ({"nats_replicas": "6"}, "from 1 to 5"),
        ({"nats_max_size": "10MB"}, "16 times --max-frame"),
        ({"nats_ca": "missing.pem"}, "cannot load --nats-ca"),
        ({"nats_cert": __file__}, "expected unencrypted PEM"),
        ({"nats_key": "key.pem"}, "needs --nats-cert"),
        ({"nats_creds": "missing.creds"}, "cannot read --nats-creds"),
        ({"webhook": ["http://127.0.0.1/"]}, "one --webhook-secret on all"),
    ],
)
def test_a_bad_setting_is_named(flags, message):
    with pytest.raises(InvalidInputError, match=message) as refused:
        log_for(**{"nats": ["nats://127.0.0.1"], **flags})
    assert "s3cret" not in str(refused.value)


def test_only_the_flag_needs_the_extra(tmp_path, start_hub):
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules['nats'] = None\n")
    env = {"PYTHONPATH": str(tmp_path)}
    assert health(start_hub(env=env)).keys() == {"status", "version"}
    flags = ["--port", "0", "--data", tmp_path / "data", "--nats", "nats://127.0.0.1:1"]
    done = subprocess.run(
        [sys.executable, "-m", "hub", "serve", *flags],
        env=os.environ | env,
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert done.returncode != 0
    (line,) = done.stderr.splitlines()
    assert "--nats needs nats-py" in line
