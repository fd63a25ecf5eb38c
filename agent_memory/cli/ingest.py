"""`ingest`."""

from collections import Counter
from contextlib import closing

import anyio
import click

from agent_memory.app.status import deferred_files, failure_json
from agent_memory.app.stores import open_store
from agent_memory.app.team_upload import exchange_once
from agent_memory.cli import options
from agent_memory.cli.options import settings
from agent_memory.cli.progress import Bars
from agent_memory.cli.terminal import show, show_json, styled, tell
from agent_memory.core.config import Config
from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.core.paths import has_team
from agent_memory.core.text import counted, format_counts, one_line
from agent_memory.core.times import local_time
from agent_memory.ingest.logs import start_logging
from agent_memory.ingest.single_pass import IngestPass
from agent_memory.recall.service import SearchService
from agent_memory.store.privacy import OWNER
from pipeline.capture import IngestStats
from pipeline.embedding.model import ModelUnavailableError
from sinks.errors import DamagedError
from sinks.sqlite import counts
from sinks.sqlite.database import connect


@click.group(invoke_without_command=True, subcommand_metavar="[deferred]")
@click.option("--watch", is_flag=True, help="Keep capturing, in the foreground, until stopped.")
@options.no_embed
@options.json
@click.pass_context
def ingest(context: click.Context, watch: bool, no_embed: bool, json: bool) -> None:
    """Capture what is new in every agent's sessions. Ctrl-C loses nothing."""
    if context.invoked_subcommand:
        return
    home, config = settings()
    if watch:
        _watch(home, embed=not no_embed)
        return
    tally = capture(home, config)
    if not json:
        show(f"Stored {counted(tally.turns, 'new turn')}." if tally.turns else "No new turns.")
    sent, problem = try_exchange(home, config)
    if sent and not json:
        show(f"Sent {format_counts(sent)} to the team server.")
    embedded = 0 if no_embed else embed(home, config)
    if json:
        failures = [{"path": path, "error": error} for path, error in tally.failures]
        done = {"transcripts": tally.transcripts, "turns": tally.turns, "embedded": embedded}
        show_json(done | {"failures": failures, "sent": sent, "team_problem": problem})
    elif embedded:
        show(f"Embedded {counted(embedded, 'message')}.")


def _watch(home: Home, embed: bool) -> None:
    from agent_memory.ingest.watcher import watch  # a single pass starts sooner without it

    home.create()
    start_logging(home)
    watch(home, embed)


@ingest.command()
@click.option("--reset", is_flag=True, help="Try them again now.")
@options.json
def deferred(reset: bool, json: bool) -> None:
    """List the files that could not be read, and why.

    One that fails because of its content is tried after an hour, after a day, and then only when
    it changes. Any other is tried on every pass.
    """
    home, config = settings()
    if reset:
        with closing(connect(home.history)) as db:
            counts.retry_failures(db)
        capture(home, config)
    failures = deferred_files(options.current_store())
    if json:
        show_json({"deferred": list(map(failure_json, failures))})
        return
    for path, error, attempts, retry_at in failures:
        when = f"after {local_time(retry_at)}" if retry_at else "when it changes"
        show(styled(path, bold=True), f"  {one_line(error)}")
        show(f"  Next try: {when if attempts else 'the next pass'}")
    if not failures:
        show("No file is deferred.")


def capture(home: Home, config: Config) -> IngestStats:
    with Bars() as bars:
        tally = anyio.run(IngestPass(home, config, bars).capture)
    for path, error in tally.failures:
        tell(f"Could not read {path}: {error}")
    return tally


def try_exchange(home: Home, config: Config) -> tuple[Counter[str], str | None]:
    """What was sent, or why not. A failure is only told, as the next exchange makes up for it."""
    try:
        with Bars() as bars:
            if has_team(str(home.folder)):
                bars.of("Sending to the team server")(0, 0)
            return exchange_once(home, config), None
    except (UserError, DamagedError) as error:
        tell(f"{error} This machine will catch up with it later.")
        return Counter(), str(error)


def embed(home: Home, config: Config) -> int:
    if not config.embedding.enabled:
        return 0
    try:
        with Bars() as bars:
            embedded = anyio.run(IngestPass(home, config, bars).embed)
        with open_store(home, config, OWNER) as store:
            return embedded + SearchService(store).embed_memories()
    except ModelUnavailableError as error:
        tell(
            f"{error}\nSearch uses keywords meanwhile; the next `agent-memory ingest` tries again."
        )
        return 0
