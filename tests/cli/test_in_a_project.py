"""With a project's address, commands and clients reach that project and no other."""

import json
import shutil
import subprocess
import threading

import pytest

from hub.client import Client, Denied
from hub.coding.connect import PROGRAMS
from tests.cli.commands import livehub, tool_call
from tests.compat import release
from tests.hubs import InProject, ThreadHub
from tests.support import PATIENCE, ROOT, call, event

TOKEN = "secret"


def start(folder):
    (folder / "hub.toml").write_text("[projects.billing]\n[projects.support]\n")
    return ThreadHub("--token", TOKEN, "--config", folder / "hub.toml", data=folder / "data")


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    with start(tmp_path_factory.mktemp("hub")) as hub:
        yield hub


@pytest.fixture
def billing(whole):
    yield InProject(whole, "billing")
    for other in (whole, InProject(whole, "support")):
        assert other.get("/api/sources")["sources"] == []
        assert other.get("/api/audit")["entries"] == other.get("/api/silences")["silences"] == []


def run(project, *arguments):
    result = livehub(project.url, *arguments, "--token", TOKEN)
    assert result.code == 0, result.err
    return result


def test_commands_that_read_and_write_history(billing, tmp_path):
    failure = event("error.fatal", "invoice", error="Out of credit")
    events = [*tool_call("invoice", "charge", {"agent": "biller"}), failure]
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, events)))
    run(billing, "send", tmp_path / "in.jsonl")
    timing = run(billing, "timing", "export", "biller").out
    (tmp_path / "timing.json").write_text(timing)
    assert "charge" in timing
    for arguments, expected in [
        (["runs"], "biller"),
        (["show", "invoice"], "charge"),
        (["stats"], "charge"),
        (["top"], "/p/billing"),
        (["alerts", "--json"], "Out of credit"),
        (["export", "jsonl"], "Out of credit"),
        (["export", "hodoscope", tmp_path / "trajectories"], "1"),
        (["timing", "import", "twin", tmp_path / "timing.json"], "twin"),
        (["silence", "add", "--agent", "night-*"], "night-*"),
        (["silence", "list"], "night-*"),
        (["projects"], "support"),
        (["delete", "invoice"], "Deleted"),
        (["audit", "--json"], "run.delete"),
    ]:
        result = run(billing, *arguments)
        assert expected in result.out + result.err, arguments


def test_commands_that_act_on_a_run(billing):
    client = Client(billing.url, token=TOKEN, control=True)
    done = []

    @client.tool(needs_approval=True, approval_timeout=PATIENCE)
    def refund(amount):
        done.append(amount)

    def work():
        with client.run("refunder"):
            refund(5)
            with pytest.raises(Denied):
                refund(5000)
            done.append(client.ask("How much, then?", timeout=PATIENCE).text)

    def waits():
        return [wait for run in billing.get("/api/live")["runs"] for wait in run["waits"]]

    agent = threading.Thread(target=work, daemon=True)
    agent.start()
    for action, *text in (["approve"], ["deny"], ["answer", "50"]):
        (wait,) = billing.wait_for(waits, PATIENCE)
        run(billing, action, "refunder", *text, "--wait-id", wait["waitId"], "--timeout", "60s")
    agent.join()
    client.close()
    assert done == [5, "50"]


def test_a_backup_restores_one_project_and_leaves_the_others(tmp_path):
    def run_ids(project):
        return [one["runId"] for one in project.get("/api/runs")["runs"]]

    with start(tmp_path) as hub:
        billing, support = InProject(hub, "billing"), InProject(hub, "support")
        billing.send(tool_call("before", "charge"))
        run(billing, "backup", tmp_path / "billing.db")
        billing.send(tool_call("after", "charge"))
        support.send(tool_call("ticket", "reply"))
        hub.stop()
        folder = hub.data / "projects" / "billing"
        shutil.move(folder, tmp_path / "old")
        folder.mkdir()
        shutil.copy(tmp_path / "billing.db", folder / "history.db")
        hub.start()
        billing.send(tool_call("next", "charge"))
        assert [run_ids(each) for each in (billing, support, hub)] == [
            ["next", "before"],
            ["ticket"],
            [],
        ]


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.name)
def test_connect_writes_the_project_into_every_address(billing, program, tmp_path, monkeypatch):
    for variable in ("HOME", "XDG_STATE_HOME", "CLAUDE_CONFIG_DIR"):
        monkeypatch.setenv(variable, str(tmp_path))
    path = tmp_path / "settings"
    command = ("connect", program.name, "--write", "--settings", path, "--program-version", "9.0.0")
    # Connecting again must replace the first project's addresses.
    run(InProject(billing._hub, "support"), *command)
    run(billing, *command)
    text = path.read_text()
    assert text.count(billing._hub.url) == text.count(f"{billing.url}/") > 0


def test_the_released_client_and_commands(billing, tmp_path):
    released = release.unpack(tmp_path, release.SECOND)
    release.run_python(released, ROOT / "tests/compat/program.py", billing.url, "released")
    variables = {"HUB_URL": billing.url, "HUB_TOKEN": TOKEN}
    listed = release.run_python(released, "-m", "hub", "runs", "--json", **variables)
    assert "When is high tide?" in listed
    release.run_python(released, "-m", "hub", "backup", tmp_path / "copy.db", **variables)
    assert billing.get("/api/audit", action="backup")["entries"]


def test_the_node_module_from_the_project_s_address(billing, require, tmp_path):
    (tmp_path / "livehub.mjs").write_bytes(call(billing, "GET", "/static/livehub.mjs").content)
    script = """
        import { connect } from "./livehub.mjs";
        const hub = connect();
        await hub.run({ agent: "node" }, (run) => run.tool("tides", {}, () => "06:12"));
        await hub.flush(60000);
    """
    command = [require("node"), "--input-type=module", "-e", script]
    env = {"HUB_URL": f"{billing.url}/", "HUB_TOKEN": TOKEN}
    subprocess.run(command, cwd=tmp_path, env=env, check=True, timeout=PATIENCE)
    (found,) = billing.get("/api/runs", agent="node")["runs"]
    assert (found["status"], found["toolCalls"]) == ("completed", 1)
