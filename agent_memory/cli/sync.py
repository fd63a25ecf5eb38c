"""`sync`, and its `status`, `retirement` and `resolve`."""

from collections.abc import Iterable
from typing import get_args

import click

from agent_memory.cli import options
from agent_memory.cli.fresh import keep_fresh
from agent_memory.cli.search import AS_QUOTATION, mark_as_quotation
from agent_memory.cli.terminal import show, show_json, tell
from agent_memory.core.text import printable
from agent_memory.markdown_sync.render import UNSETTLED, Report
from agent_memory.markdown_sync.service import Side, Sync
from agent_memory.markdown_sync.states import PENDING


@click.group(invoke_without_command=True, subcommand_metavar="[COMMAND]")
@click.option("--dry-run", is_flag=True, help="Show what would be imported, and write nothing.")
@options.json
@click.pass_context
def sync(context: click.Context, dry_run: bool, json: bool) -> None:
    """Import this repository's Markdown memory, a note for each section.

    Run it again whenever the files change. It never edits them, and where both a section and its
    memory have changed, it overwrites neither. `sync.paths` in config.toml says where to look.
    """
    if name := context.invoked_subcommand:
        if dry_run or json:
            raise click.UsageError(f"Options go after `{name}`.")
        return
    here = _here()
    report = Report(here, None if dry_run else here.import_notes())
    _show(report, json, report.details(*PENDING, "conflict", "behind"))
    if dry_run and not json:
        tell("Nothing was written.")
    if here.found.problems:
        raise SystemExit(1)


@sync.command()
@options.json
def status(json: bool) -> None:
    """Show where the files and memory differ."""
    report = Report(_here())
    _show(report, json, [*report.details(*UNSETTLED), *report.losses()])


@sync.command()
@options.json
def retirement(json: bool) -> None:
    """List the sections that memory has superseded."""
    report = Report(_here())
    if json:
        entries = [line._asdict() for line in report.retirable]
        show_json({"entries": entries, "files": report.retirable_files, **AS_QUOTATION})
    else:
        _quote(report.retirement())
        show(report.retirement_summary())
    for problem in report.problems():
        tell(problem)


@sync.command()
@click.argument("ids", nargs=-1, required=True, metavar="ID...")
@click.option("--keep", type=click.Choice(get_args(Side)), required=True, help="Whose text stands.")
@options.json
def resolve(ids: tuple[str, ...], keep: Side, json: bool) -> None:
    """Settle a conflict, or bring a section back.

    `--keep file` writes the section to memory, whatever became of it there. `--keep memory` leaves
    memory as it is, until the section changes again.
    """
    here = _here()
    here.resolve(ids, keep)
    report = Report(here)
    _show(report, json, report.details("conflict"))


def _here() -> Sync:
    store = options.current_store()
    keep_fresh(store)
    return Sync(store, options.caller(store))


def _show(report: Report, json: bool, details: Iterable[str]) -> None:
    for problem in report.problems():
        tell(problem)
    if json:
        show_json(report.as_json() | AS_QUOTATION)
        return
    _quote(details)
    show(report.summary())
    if any(line.state == "conflict" for line in report.lines):
        tell(
            "Settle a conflict with `agent-memory sync resolve ID --keep file` or `--keep memory`."
        )


def _quote(details: Iterable[str]) -> None:
    if lines := list(map(printable, details)):
        mark_as_quotation()
        show(*lines)
