"""One project's trouble leaves the others working, and its files are its own."""

import asyncio
import shutil
import threading
import zipfile

import pytest

from hub.node.threads import ThreadsByProject, working_for
from tests.compat.release import SECOND, STORED
from tests.node.projects.company import As, start_with, two_teams
from tests.support import event, tool_end, tool_start


def finished(run, text="done"):
    return tool_start(run=run), tool_end(run=run, result=text), event("run_end", run)


@pytest.mark.parametrize(("damaged", "folder"), [("billing", "projects/billing"), ("default", ".")])
def test_a_damaged_project_is_down_alone_until_it_is_mended(
    start_hub, tmp_path, monkeypatch, damaged, folder
):
    monkeypatch.setattr("hub.node.supervisor._MEND_SECONDS", 0.05)
    hub = start_with(start_hub, tmp_path, two_teams())
    As(hub, "root", damaged).send(*finished("kept"))
    hub.stop()
    file = hub.data / folder / "history.db"
    whole = file.rename(tmp_path / "whole.db")
    file.write_text("not a database")
    hub.start()

    sam, owner = As(hub, "sam", "search"), As(hub, "root", damaged)
    sam.send(*finished("fine"))
    assert sam.run_ids() == ["fine"]
    for caller in (sam, As(hub, None), As(hub, None, damaged)):
        assert caller.get("/healthz")["status"] == "ok"
    assert [owner.call("GET", path).status_code for path in ("/healthz", "/api/runs")] == [503, 503]
    listed = {each["name"]: each for each in As(hub, "root").get("/api/projects")["projects"]}
    assert listed[damaged]["running"] is None
    assert "files cannot be used" in listed[damaged]["error"]
    assert file.read_text() == "not a database"

    whole.replace(file)
    hub.wait_for(lambda: owner.call("GET", "/healthz").status_code == 200)
    assert owner.run_ids() == ["kept"]


def test_a_second_hub_is_refused_the_folder_though_it_has_other_projects(start_hub, tmp_path):
    hub = start_with(start_hub, tmp_path, "")
    with pytest.raises(RuntimeError, match="another hub is using"):
        start_with(start_hub, tmp_path, two_teams(), data=hub.data)
    assert not (hub.data / "projects").exists()


def test_a_size_cap_and_a_deletion_take_in_one_project_s_files(start_hub, tmp_path):
    settings = two_teams("max-size = '1MB'", billing="max-size = '1GB'")
    hub = start_with(start_hub, tmp_path, settings)
    root, ana, sam = As(hub, "root"), As(hub, "ana", "billing"), As(hub, "sam", "search")
    root.send(*finished("same"), *finished("small"))
    ana.send(*finished("same"))
    for n in range(20):
        for caller in (ana, sam):
            caller.send(*finished(f"large-{n}", "tide tables " * 8000))
    assert len(sam.run_ids()) < 20
    assert root.call("DELETE", "/api/runs?runId=same").json()["deleted"] == 1
    assert root.run_ids() == ["small"]
    assert len(ana.run_ids()) == 21


def test_a_backup_restores_as_any_project(start_hub, tmp_path):
    hub = start_with(start_hub, tmp_path, two_teams())
    ana = As(hub, "ana", "billing")
    ana.send(*finished("invoice"))
    data = tmp_path / "restored"
    (data / "projects" / "search").mkdir(parents=True)
    (data / "history.db").write_bytes(ana.call("GET", "/api/backup").content)
    shutil.copy(data / "history.db", data / "projects" / "search")
    restored = start_with(start_hub, tmp_path, two_teams(), data=data)
    held = [As(restored, "root", name).run_ids() for name in ("default", "search", "billing")]
    assert held == [["invoice"], ["invoice"], []]


def test_a_released_folder_is_default_beside_new_projects(start_hub, tmp_path):
    for name in ("alone", "shared"):
        with zipfile.ZipFile(STORED / f"{SECOND}-killed" / "folder.zip") as folder:
            folder.extractall(tmp_path / name)
    forever = "retain = '36500d'"
    alone = start_with(start_hub, tmp_path, forever, data=tmp_path / "alone")
    shared = start_with(start_hub, tmp_path, two_teams(forever), data=tmp_path / "shared")
    assert As(shared, "root").run_ids() == As(alone, None).run_ids() != []
    assert As(shared, "root", "billing").run_ids() == []
    assert not (alone.data / "projects").exists()


async def test_a_project_that_fills_its_threads_leaves_the_others_theirs():
    asyncio.get_running_loop().set_default_executor(ThreadsByProject())
    released = threading.Event()

    async def work(project, job):
        working_for.set(project)
        return await asyncio.to_thread(job)

    stuck = [asyncio.create_task(work("loud", released.wait)) for _ in range(64)]
    try:
        await asyncio.sleep(0)
        assert await asyncio.wait_for(work("calm", lambda: "done"), 30) == "done"
    finally:
        released.set()
        await asyncio.gather(*stuck)
