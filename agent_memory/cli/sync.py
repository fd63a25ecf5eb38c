"""The `sync` command, with its subcommands `status`, `retirement` and `resolve`."""

from collections.abc import Iterable
from typing import get_args

import click

from agent_memory.app.markdown_sync import SyncActions
from agent_memory.cli import options
from agent_memory.cli.search import AS_QUOTATION, mark_as_quotation
from agent_memory.cli.terminal import show, show_json, tell
from agent_memory.core.text import printable
from agent_memory.markdown_sync.render import OUT_OF_SYNC, Report
from agent_memory.markdown_sync.service import Side
from agent_memory.markdown_sync.states import PENDING


@click.group(invoke_without_command=True, subcommand_metavar="[COMMAND]")
@click.option("--dry-run", is_flag=True, help="Show what would be imported, and write nothing.")
@options.json
@click.pass_context
def sync(context: click.Context, dry_run: bool, json: bool) -> None:
    """Import this repository's Markdown memory, a note for each section.

    Run the command again whenever the files change. It never edits the files. If a section and its
    memory have both changed, it overwrites neither. The setting `sync.paths` in config.toml says
    which files to read.
    """
    if context.invoked_subcommand:
        if dry_run or json:
            raise click.UsageError(f"Options go after `{context.invoked_subcommand}`.")
        return
    report = _actions().status() if dry_run else _actions().import_notes()
    _show_report(report, json, report.details(*PENDING, "conflict", "behind"))
    if dry_run and not json:
        tell("Nothing was written.")
    if report.has_problems:
        raise SystemExit(1)


@sync.command()
@options.json
def status(json: bool) -> None:
    """Show where the Markdown files and memory differ."""
    report = _actions().status()
    _show_report(report, json, [*report.details(*OUT_OF_SYNC), *report.missing_lines()])


@sync.command()
@options.json
def retirement(json: bool) -> None:
    """List the sections that memory has superseded.

    You can remove these sections from the Markdown files.
    """
    report = _actions().status()
    if json:
        entries = [line._asdict() for line in report.retirable]
        show_json({"entries": entries, "files": report.retirable_files, **AS_QUOTATION})
    else:
        _show_quoted(report.retirement())
        show(report.retirement_summary())
    for problem in report.problems():
        tell(problem)


@sync.command()
@click.argument("ids", nargs=-1, required=True, metavar="ID...")
@click.option(
    "--keep",
    type=click.Choice(get_args(Side)),
    required=True,
    help="Choose whether to keep the file's text or the memory's text.",
)
@options.json
def resolve(ids: tuple[str, ...], keep: Side, json: bool) -> None:
    """Settle a conflict, or bring a section back into memory.

    Each ID is a section's id, as `sync status` shows it. `--keep file` writes the section to
    memory, even if its memory was edited or deleted. `--keep memory` leaves memory as it is, until
    the section changes again.
    """
    report = _actions().resolve(ids, keep)
    _show_report(report, json, report.details("conflict"))


def _actions() -> SyncActions:
    store = options.current_store()
    return SyncActions(store, options.caller(store), notify=tell)


def _show_report(report: Report, json: bool, details: Iterable[str]) -> None:
    for problem in report.problems():
        tell(problem)
    if json:
        show_json(report.as_json() | AS_QUOTATION)
        return
    _show_quoted(details)
    show(report.summary())
    if report.has_conflicts:
        tell(
            "Settle a conflict with `agent-memory sync resolve ID --keep file` or `--keep memory`."
        )


def _show_quoted(details: Iterable[str]) -> None:
    if lines := [printable(line) for line in details]:
        mark_as_quotation()
        show(*lines)
