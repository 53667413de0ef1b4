"""`livehub export`: history as Hodoscope trajectories, or as events that a hub can take."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from itertools import chain
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter
from rich.progress import MofNCompleteColumn

from hub.cli.display.terminal import json_line, progress, say
from hub.cli.options import EVERY_RUN, FileName, Flag, RunFilter
from hub.cli.remote import LOCAL, Remote, segment
from hub.cli.transfer.catalog import Catalog
from hub.cli.transfer.files import cannot_write, new_file
from hub.cli.transfer.media import MediaAttacher
from hub.cli.transfer.portable import posted_events, run_events, unless_gone
from hub.outputs.trajectory import TrajectoryWriter, file_names
from hub.parsing.units import counted
from hub.wire.history import RunDetail
from hub.wire.live import RunSummary
from hub.wire.status import ExportStatus

export = App(name="export", help="Write history to files, or check the OTLP export.")


@export.command
def hodoscope(
    folder: Annotated[Path, Parameter(name="DIR")],
    /,
    *,
    with_content: Flag = False,
    only: RunFilter = EVERY_RUN,
    remote: Remote = LOCAL,
) -> None:
    """Write one Hodoscope trajectory for each session.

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
    runs = events = posted = 0
    piped = file == "-"
    media = MediaAttacher(remote)
    with (
        nullcontext(sys.stdout.buffer) if piped else new_file(Path(file), replace=force) as out,
        _chosen_runs(remote, only, hidden=piped and sys.stdout.isatty()) as (catalog, advance),
    ):
        # These come first, so that the runs' tool calls find the decisions that they name.
        for line in posted_events(remote, only):
            out.write(line)
            posted += 1
        for run in catalog.oldest_first():
            with unless_gone():
                for event in run_events(remote, run, catalog.get(run.parent_id)):
                    out.write(json_line(media.attach(event)))
                    events += 1
                runs += 1
            advance()
        out.flush()
    where = "" if piped else f" to {file}"
    also = f", and {counted(posted, 'posted record')}" if posted else ""
    if also and where:
        also += ","
    say(f"Wrote {counted(events, 'event')} of {counted(runs, 'run')}{also}{where}.", stderr=piped)
    if media.left_out:
        pieces = counted(media.left_out, "piece")
        say(f"It left out {pieces} of media, for lack of room in an event.", stderr=piped)


@export.command
def otlp(*, resend: Flag = False, remote: Remote = LOCAL) -> None:
    """Show how the export to a tracing backend is doing.

    Parameters
    ----------
    resend
        Send again the runs that it gave up.
    """
    if resend:
        status = remote.request("POST", "/api/otlp-export/resend", ExportStatus)
    else:
        status = remote.get("/api/otlp-export", ExportStatus)
    if status.state == "off":
        say("The export is off. Start the hub with --otlp-export.")
        return
    sent = counted(status.exported_runs, "run")
    say(f"{sent} sent to {status.collector}, {status.behind:,} waiting.")
    if status.error:
        say(f"Retrying: {status.error}.")
    if status.given_up_runs:
        given_up = counted(status.given_up_runs, "run")
        say(f"{given_up} given up ({status.given_up_reason}). --resend sends them again.")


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


def _details(
    remote: Remote, runs: Iterator[RunSummary], advance: Callable[[], None]
) -> Iterator[RunDetail]:
    for run in runs:
        with unless_gone():
            path = f"/api/runs/{segment(run.id)}"
            detail = remote.get(path, RunDetail)
            detail.calls = [
                remote.get(f"{path}/calls/{call.n}", type(call)) if call.previewed else call
                for call in detail.calls
            ]
            yield detail
        advance()
