"""The `prune` and `redact` commands."""

import sys
from contextlib import closing

import click

from agent_memory.app.stores import open_store
from agent_memory.app import rescan as rescanning
from agent_memory.archive.removal import remove_from_server
from agent_memory.cli import options
from agent_memory.cli.options import settings
from agent_memory.cli.progress import Bars
from agent_memory.cli.terminal import show, show_json, tell
from agent_memory.core.text import counted, printable
from agent_memory.core.times import local_time, parse_span
from agent_memory.store.privacy import OWNER
from pipeline.clock import now
from pipeline.redaction import Redactor
from sinks.sqlite import prune as upkeep
from sinks.sqlite.database import connect


@click.command()
@click.option("--older-than", metavar="TIME", default="90d", help="An age, or a date.")
@options.yes
@options.dry_run
@options.json
def prune(older_than: str, yes: bool, dry_run: bool, json: bool) -> None:
    """Drop old tool output and give its space back. Messages, thinking and tool calls stay."""
    if not dry_run:
        options.require_person("prune the store")
    home, _ = settings()
    before, _ = parse_span(older_than, now())
    with closing(connect(home.history)) as db:
        size = home.store_bytes()
        count, text_bytes = upkeep.prunable(db, before)
        tell(
            f"{counted(count, 'tool result')} from before {local_time(before)},"
            f" {text_bytes / 1e6:,.1f} MB before compression."
        )
        if not dry_run:
            options.confirm(yes or not count, "Drop them for good?")
            with Bars() as bars:
                count = upkeep.prune(db, before, bars.of("Pruning"))
        freed = max(0, size - home.store_bytes())
    if json:
        show_json({"turns": count, "bytes_freed": freed, "done": not dry_run})
    elif not dry_run:
        show(f"Dropped {counted(count, 'tool result')} and freed {freed / 1e6:,.1f} MB.")


@click.command()
@click.option("--rescan", is_flag=True, help="Apply them to all that is stored.")
@options.json
def redact(rescan: bool, json: bool) -> None:
    """Apply the built-in patterns and yours.

    Yours are privacy.patterns in config.toml. Without --rescan it redacts standard input, which is
    a way to try a pattern first.
    """
    home, config = settings()
    redactor = Redactor(config.privacy.patterns)
    if not rescan:
        if sys.stdin.isatty():
            raise click.UsageError("Give --rescan, or pipe in some text to try the patterns on.")
        text = redactor.redact(sys.stdin.buffer.read().decode("utf-8-sig", "replace"))
        show_json({"text": text}) if json else show(printable(text).removesuffix("\n"))
        return
    with open_store(home, config, OWNER) as store, Bars() as bars:
        changed, known = rescanning.rescan(store, redactor, bars.of("Scanning"), resume=False)
        if problem := remove_from_server(store):
            tell(problem)
    if json:
        show_json({"turns": changed, "knowledge": known})
    else:
        also = f" and {counted(known, 'item')} of knowledge" if known else ""
        show(f"Redacted {counted(changed, 'turn')}{also}.")
