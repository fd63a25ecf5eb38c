"""The `prune` and `redact` commands."""

import sys

import click

from agent_memory.app.person_only import require_person
from agent_memory.app.prune import execute_prune, plan_prune
from agent_memory.app.rescan import rescan_on_request
from agent_memory.cli import options
from agent_memory.cli.progress import ProgressBars
from agent_memory.cli.terminal import show, show_json, tell
from agent_memory.core.config import Config
from agent_memory.core.text import format_count, format_size, printable
from agent_memory.core.times import local_time
from pipeline.redaction import Redactor


@click.command()
@click.option(
    "--older-than",
    metavar="TIME",
    default="90d",
    help="Drop tool output from before this age or date, such as 30d or 2026-03-01.",
)
@options.yes
@options.dry_run
@options.json
def prune(older_than: str, yes: bool, dry_run: bool, json: bool) -> None:
    """Drop old tool output and give its space back. Messages, thinking and tool calls stay."""
    if not dry_run:
        require_person("prune the store")
    home, _ = options.load_settings()
    plan = plan_prune(home, older_than)
    tell(
        f"This drops {format_count(plan.turns, 'tool result')} from before"
        f" {local_time(plan.before)} ({format_size(plan.text_bytes)} uncompressed)."
    )
    if dry_run:
        if json:
            show_json({"turns": plan.turns, "bytes_freed": 0, "done": False})
        return
    options.confirm(yes or not plan.turns, "Drop them for good?")
    with ProgressBars() as bars:
        result = execute_prune(home, plan, bars.of("Pruning"))
    if json:
        show_json({"turns": result.turns, "bytes_freed": result.bytes_freed, "done": True})
    else:
        dropped = format_count(result.turns, "tool result")
        show(f"Dropped {dropped} and freed {format_size(result.bytes_freed)}.")


@click.command()
@click.option("--rescan", is_flag=True, help="Apply the patterns to everything that is stored.")
@options.json
def redact(rescan: bool, json: bool) -> None:
    """Remove secrets, with the built-in patterns and your own.

    Your own patterns are privacy.patterns in config.toml. Without --rescan, the command redacts
    standard input and prints it, so that you can try a pattern first.
    """
    home, config = options.load_settings()
    if not rescan:
        _redact_standard_input(config, json)
        return
    with ProgressBars() as bars:
        result = rescan_on_request(home, config, bars.of("Scanning"))
    if result.still_shared:
        tell(result.still_shared)
    if json:
        show_json({"turns": result.turns, "knowledge": result.knowledge})
    else:
        also = (
            f" and {format_count(result.knowledge, 'item')} of knowledge"
            if result.knowledge
            else ""
        )
        show(f"Redacted {format_count(result.turns, 'turn')}{also}.")


def _redact_standard_input(config: Config, json: bool) -> None:
    if sys.stdin.isatty():
        raise click.UsageError("Give --rescan, or pipe in some text to try the patterns on.")
    given = sys.stdin.buffer.read().decode("utf-8-sig", "replace")
    text = Redactor(config.privacy.patterns).redact(given)
    if json:
        show_json({"text": text})
    else:
        show(printable(text).removesuffix("\n"))
