"""`livehub export`: history as Hodoscope trajectories, or as events that a hub can take."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter
from rich.progress import MofNCompleteColumn

from hub.cli.catalog import Catalog
from hub.cli.files import cannot_write, new_file
from hub.cli.options import EVERY_RUN, FileName, Flag, RunFilter
from hub.cli.remote import LOCAL, Remote, segment
from hub.cli.terminal import json_line, progress, say
from hub.client._address import RefusedError
from hub.dialects import agentfootprint
from hub.wire.history import RunDetail, StoredEvent
from hub.wire.live import RunSummary
from hub.wire.trajectory import TrajectoryWriter, file_names
from hub.wire.units import counted

export = App(name="export", help="Write history to files.")


@export.command
def hodoscope(
    folder: Annotated[Path, Parameter(name="DIR")],
    /,
    *,
    with_content: Flag = False,
    only: RunFilter = EVERY_RUN,
    remote: Remote = LOCAL,
) -> None:
    """Write one Hodoscope trajectory for each agent session.

    Parameters
    ----------
    folder
        Where the files go. A session's file from an earlier export is replaced.
    with_content
        Include tool results, model text and every prompt.
    """
    files = 0
    with _chosen_runs(remote, only) as (catalog, advance):
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with os.scandir(folder) as entries:
                catalog.add_files(entry.name for entry in entries)
        except OSError as error:
            raise cannot_write(folder, error) from None
        for session in catalog.sessions():
            details = _details(remote, session, advance)
            if (first := next(details, None)) is None:
                continue
            writer = TrajectoryWriter(with_content=with_content)
            name = next(filter(catalog.claim, file_names(first)))
            with new_file(folder / name, replace=True) as file:
                for run in chain([first], details):
                    file.write(writer.add(run).encode())
                file.write(writer.finish().encode())
            files += 1
    say(f"Wrote {counted(files, 'session')} to {folder}.")


@export.command
def jsonl(
    file: FileName = "-",
    /,
    *,
    force: Flag = False,
    only: RunFilter = EVERY_RUN,
    remote: Remote = LOCAL,
) -> None:
    """Write runs as JSON Lines of events, which `livehub send` takes.

    Parameters
    ----------
    file
        Where the events go. `-` is standard output.
    force
        Replace the file if it exists.
    """
    runs = events = 0
    piped = file == "-"
    with (
        nullcontext(sys.stdout.buffer) if piped else new_file(Path(file), replace=force) as out,
        _chosen_runs(remote, only, hidden=piped and sys.stdout.isatty()) as (catalog, advance),
    ):
        for run in catalog.oldest_first():
            with _unless_gone():
                for event in _portable_events(remote, run, catalog.get(run.parent_id)):
                    out.write(json_line(event))
                    events += 1
                runs += 1
            advance()
        out.flush()
    where = "" if piped else f" to {file}"
    say(f"Wrote {counted(events, 'event')} of {counted(runs, 'run')}{where}.", stderr=piped)


@contextmanager
def _chosen_runs(
    remote: Remote, only: RunFilter, *, hidden: bool = False
) -> Iterator[tuple[Catalog, Callable[[], None]]]:
    """The runs that match, and a function to call as each is done."""
    with closing(Catalog()) as catalog, progress(MofNCompleteColumn(), hidden=hidden) as bar:
        task = bar.add_task("Listing runs", total=None)
        total = catalog.add_runs(
            remote.each("/api/runs", "runs", RunSummary, **only.query(), limit=200)
        )
        bar.update(task, description="Exporting runs", total=total)
        yield catalog, lambda: bar.advance(task)


@contextmanager
def _unless_gone() -> Iterator[None]:
    """A run can expire, or be deleted, between being listed and being read."""
    try:
        yield
    except RefusedError as error:
        if error.status != 404:
            raise


def _details(
    remote: Remote, runs: Iterator[RunSummary], advance: Callable[[], None]
) -> Iterator[RunDetail]:
    for run in runs:
        with _unless_gone():
            yield remote.get(f"/api/runs/{segment(run.id)}", RunDetail)
        advance()


def _portable_events(
    remote: Remote, run: RunSummary, parent: RunSummary | None
) -> Iterator[object]:
    """A run's events, marked so that another hub makes the same run of them in any company."""
    identity: dict[str, Any] = {"runId": run.run_id, "source": run.source, "concurrent": True}
    if parent:
        # The parent may have been known by a later runId, which the export does not keep.
        identity |= {"parentRunId": parent.run_id, "parentSource": parent.source}
    at_ms = run.started_at_ms
    for event in remote.each(
        f"/api/runs/{segment(run.id)}/events", "events", StoredEvent, limit=500
    ):
        at_ms = event.at_ms
        meta = {**event.meta, **identity, "recordedAtMs": at_ms}
        meta.pop("resumesRunId", None)
        if event.type.startswith(agentfootprint.PREFIX) and meta.get("branch"):
            # The hub translates these again, and without its branch an exit would end the run.
            meta["subflowPath"] = meta["branch"].split("/")
        yield {"type": event.type, "payload": event.payload, "meta": meta}
    if run.status == "lost":
        meta = {**identity, "recordedAtMs": run.ended_at_ms or at_ms}
        yield {"type": "run_end", "payload": {"status": "lost"}, "meta": meta}
