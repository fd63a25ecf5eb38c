"""The `ingest` command, and the stages of a pass as other commands show them."""

from typing import Self

import click

from agent_memory.app import ingest as use_case
from agent_memory.app.deferred_files import deferred_files, failure_json, reset_deferred
from agent_memory.app.ingest import PassObserver, Upload
from agent_memory.cli import options
from agent_memory.cli.progress import ProgressBars
from agent_memory.cli.terminal import show, show_json, style_line, tell
from agent_memory.core.config import Config
from agent_memory.core.home import Home
from agent_memory.core.text import format_count, format_counts, one_line
from agent_memory.core.times import local_time
from pipeline.capture import IngestStats
from pipeline.embedding.model import ModelUnavailableError


@click.group(invoke_without_command=True, subcommand_metavar="[deferred]")
@click.option("--watch", is_flag=True, help="Keep capturing, in the foreground, until stopped.")
@options.no_embed
@options.json
@click.pass_context
def ingest(context: click.Context, watch: bool, no_embed: bool, json: bool) -> None:
    """Capture what is new in every agent's sessions. Ctrl-C loses nothing."""
    if context.invoked_subcommand:
        return
    home, config = options.load_settings()
    if watch:
        use_case.watch(home, with_embedding=not no_embed)
        return
    with PassDisplay(shows_totals=not json) as display:
        result = use_case.run_pass(home, config, display, with_embedding=not no_embed)
    if json:
        failures = [{"path": path, "error": error} for path, error in result.captured.failures]
        show_json(
            {
                "transcripts": result.captured.transcripts,
                "turns": result.captured.turns,
                "embedded": result.embedded,
                "failures": failures,
                "sent": result.upload.sent,
                "team_problem": result.upload.problem,
            }
        )
    elif result.embedded:
        show(f"Embedded {format_count(result.embedded, 'message')}.")


@ingest.command()
@click.option("--reset", is_flag=True, help="Try every deferred file again now.")
@options.json
def deferred(reset: bool, json: bool) -> None:
    """List the files that could not be read, and why.

    A file that fails because of its content is tried again after an hour, after a day, and then
    only when it changes. Any other file is tried on every pass.
    """
    home, config = options.load_settings()
    if reset:
        reset_deferred(home)
        capture(home, config)
    failures = deferred_files(options.current_store())
    if json:
        show_json({"deferred": list(map(failure_json, failures))})
        return
    for failure in failures:
        if not failure.attempts:
            next_try = "the next pass"
        elif failure.retry_at:
            next_try = f"after {local_time(failure.retry_at)}"
        else:
            next_try = "when it changes"
        show(style_line(failure.path, bold=True), f"  {one_line(failure.error)}")
        show(f"  Next try: {next_try}")
    if not failures:
        show("No file is deferred.")


def capture(home: Home, config: Config) -> IngestStats:
    """Capture new turns, showing the progress and any file that could not be read."""
    with PassDisplay() as display:
        return use_case.capture(home, config, display)


def upload(home: Home, config: Config) -> Upload:
    """Replicate with the team server, showing the progress and any failure."""
    with PassDisplay() as display:
        return use_case.upload(home, config, display)


def embed(home: Home, config: Config) -> int:
    """Embed what waits for it, showing the progress. Return how many texts were embedded."""
    with PassDisplay() as display:
        return use_case.embed(home, config, display)


class PassDisplay(PassObserver):
    """Shows a pass's progress and problems on stderr and, if asked, its totals on stdout."""

    def __init__(self, shows_totals: bool = False) -> None:
        self._shows_totals = shows_totals
        self._bars = ProgressBars()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bars.clear()

    def waiting(self) -> None:
        self._bars.announce("Waiting for the capture that is already running")

    def captured(self, stats: IngestStats) -> None:
        self._bars.update("Reading sessions", stats.bytes_done, stats.bytes_due)

    def capture_ended(self, stats: IngestStats) -> None:
        self._bars.clear()
        for path, error in stats.failures:
            tell(f"Could not read {path}: {error}")
        if self._shows_totals:
            show(
                f"Stored {format_count(stats.turns, 'new turn')}."
                if stats.turns
                else "No new turns."
            )

    def upload_started(self) -> None:
        self._bars.update("Sending to the team server")

    def upload_ended(self, upload: Upload) -> None:
        self._bars.clear()
        if upload.problem:
            tell(f"{upload.problem} This machine will catch up with it later.")
        if upload.sent and self._shows_totals:
            show(f"Sent {format_counts(upload.sent)} to the team server.")

    def preparing(self, model: str) -> None:
        self._bars.announce(f"Fetching and converting {model} (once)")

    def embedded(self, done: int, total: int) -> None:
        self._bars.update("Embedding; keyword search works meanwhile", done, total)

    def library_missing(self, reason: str) -> None:
        tell(f"{reason}. Search uses keywords.")

    def model_unavailable(self, error: ModelUnavailableError) -> None:
        self._bars.clear()
        tell(
            f"{error}\nSearch uses keywords meanwhile; the next `agent-memory ingest` tries again."
        )
