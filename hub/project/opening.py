"""Opens a data folder, and runs a project on it for the length of a `with` block."""

import asyncio
import contextlib
import importlib.util
import logging
import sqlite3
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from hub import storage
from hub.engine import checkpoints
from hub.history.erase.retention import Retention
from hub.history.schema import FILE
from hub.history.store import Store, has_history, read_saved, remove_history
from hub.history.write import adoption
from hub.log import sqlite
from hub.outputs.notify.driver import check_targets
from hub.outputs.otlp.driver import check_export
from hub.project.pipeline.pipeline import Pipeline
from hub.project.pipeline.topology import Topology
from hub.project.project import Project
from hub.settings import ProjectSettings
from hub.settings.tables import named
from hub.settings.tokens import DEFAULT_PROJECT
from hub.wire.base import InvalidInputError

logger = logging.getLogger(__name__)

# Marks a folder whose log is on NATS.
_CLUSTER_FILE = "cluster"
# From when the best of a project's other holders has all its history: 0 if it has all of it.
PeersSince = Callable[[], int | None]


def has_files(settings: ProjectSettings) -> bool:
    return has_history(settings.folder)


def remove_files(settings: ProjectSettings) -> None:
    """Remove all that holds the content of a closed project from a node of a cluster."""
    with _explained(settings.folder):
        remove_history(settings.folder)


def check_projects(projects: dict[str, ProjectSettings]) -> None:
    """Refuse settings that no project could open with. It writes nothing, and asks no server."""
    for name, settings in projects.items():
        if name == DEFAULT_PROJECT:
            _check(settings)
        else:
            named(f"projects: {name}", _check, settings)


def _check(settings: ProjectSettings) -> None:
    check_targets(settings)
    check_export(settings)
    if settings.nats:
        if importlib.util.find_spec("nats") is None:
            raise InvalidInputError("--nats needs nats-py; install Livehub's cluster extra")
        from hub.project import cluster

        cluster.plan_log(settings)


@contextlib.asynccontextmanager
async def open_project(
    settings: ProjectSettings,
    *,
    demo: bool = False,
    peers_since: PeersSince = lambda: None,
    is_alone: Callable[[], bool] = lambda: True,
) -> AsyncIterator[Project]:
    """Lock the folder first. If the project sets `needs_reopen`, leave, and open it again."""
    while True:
        if settings.nats:
            opening = _in_cluster(settings, demo, is_alone, peers_since)
        else:
            opening = _on_one_node(settings, demo, is_alone)
        async with opening as project:
            await project.started()
            if project.failed or not project.needs_reopen.is_set():
                yield project
                await project.close()
                return


@contextlib.asynccontextmanager
async def _running(project: Project, delivering: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    jobs = (*project.tasks(), delivering)
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(_supervised(project, job)) for job in jobs]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
    if not project.failed:
        await project.pipeline.recorder.finish()


async def _supervised(project: Project, job: Coroutine[Any, Any, None]) -> None:
    """A hub with a dead task would look healthy, so it starts again from what is on disk.

    Only what a person must mend, such as a damaged file, ends the hub, with its sentence.
    """
    try:
        await job
    except* InvalidInputError:
        raise
    except* Exception:
        logger.exception("A background task failed, so the hub opens its data folder again.")
        project.failed = True
        project.needs_reopen.set()


@contextlib.asynccontextmanager
async def _on_one_node(
    settings: ProjectSettings, demo: bool, is_alone: Callable[[], bool]
) -> AsyncIterator[Project]:
    folder, retention = settings.folder, Retention(settings.retain, settings.max_size)
    if (folder / _CLUSTER_FILE).exists():
        raise storage.UnusableDataError(
            f"{folder} belongs to a cluster; give --nats, or choose another folder with --data"
        )
    # Both files are checked before either is opened for writing.
    saved = await asyncio.to_thread(read_saved, folder)
    place = saved.log_id, saved.checkpoint_position, saved.position
    await asyncio.to_thread(sqlite.check, folder, *place)
    async with contextlib.AsyncExitStack() as stack:
        with _explained(folder):
            store = await stack.enter_async_context(_open_store(folder, retention))
            log = await asyncio.to_thread(
                sqlite.SqliteLog, folder, saved.position, retention.log_bytes
            )
            stack.push_async_callback(log.close)
            if saved.log_id != log.id:
                await asyncio.to_thread(store.bind, log.id, saved.since_ms)
            pipeline = Pipeline(log, store, saved, Topology(log.node), is_alone)
            project = Project(settings, pipeline, demo=demo)
        del saved
        async with _running(project, project.deliver()):
            yield project


@contextlib.asynccontextmanager
async def _in_cluster(
    settings: ProjectSettings, demo: bool, is_alone: Callable[[], bool], peers_since: PeersSince
) -> AsyncIterator[Project]:
    from hub.project import cluster

    folder, retention = settings.folder, Retention(settings.retain, settings.max_size)
    saved = await asyncio.to_thread(read_saved, folder)
    if (folder / sqlite.FILE).exists() or (saved.position and not saved.log_id):
        raise storage.UnusableDataError(
            f"{folder} holds a single hub's data or a backup, which a cluster cannot take over; "
            "leave out --nats, or choose an empty folder with --data"
        )
    log = cluster.make_log(settings, saved)
    async with contextlib.AsyncExitStack() as stack:
        with _explained(folder):
            store = await stack.enter_async_context(_open_store(folder, retention))
            stack.push_async_callback(log.close)
            topology = cluster.Cluster(log, saved, peers_since)
            project = Project(settings, Pipeline(log, store, saved, topology, is_alone), demo=demo)
        del saved
        async with _running(project, topology.run(project)):
            yield project
        rejoin = topology.rejoin
        if rejoin is None:
            return
        with _explained(folder):
            if isinstance(rejoin, str):
                storage.create_private(folder / _CLUSTER_FILE)
                store.bind(rejoin, None)
                return
            if isinstance(rejoin.content, bytes):
                await _adopt(store, rejoin.snapshot.position, rejoin.content)
                return
    with _explained(folder):
        await asyncio.to_thread(remove_history, folder, replacement=rejoin.content)
    logger.info("This node has taken up the project's history from its snapshot.")


async def _adopt(store: Store, position: int, packed: bytes) -> None:
    """The second format kept only a checkpoint of live state in NATS."""
    checkpoint = checkpoints.Checkpoint.unpack(packed)
    state = checkpoints.load(checkpoint)
    await store.write(adoption.adopt, position, checkpoint, state)
    logger.warning(
        "The stream has dropped entries that this hub needed, so it goes on from the "
        "cluster's checkpoint of %s. History that it had not stored by then is missing here.",
        datetime.fromtimestamp(state.now // 1000, UTC).isoformat(),
    )


@contextlib.asynccontextmanager
async def _open_store(folder: Path, retention: Retention) -> AsyncIterator[Store]:
    """In a thread, since a migration may take minutes, and other projects are running."""
    store = await asyncio.to_thread(Store, folder, retention)
    try:
        yield store
    finally:
        await asyncio.to_thread(store.close)


@contextlib.contextmanager
def _explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        raise storage.UnusableDataError(f"cannot write to {folder} ({error})") from None
    except msgspec.DecodeError as error:
        raise storage.damaged(folder / FILE, error) from None
