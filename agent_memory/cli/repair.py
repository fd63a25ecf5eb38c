"""The `repair` command."""

from dataclasses import asdict

import click

from agent_memory.app.person_only import require_person_if_private
from agent_memory.app.repair import RepairReport, repair_store
from agent_memory.cli import options
from agent_memory.cli.signals import exiting_when_terminated
from agent_memory.cli.terminal import show, show_json, tell
from agent_memory.core.config import load_config
from agent_memory.core.home import Home
from agent_memory.core.text import format_count, one_line


@click.command()
@options.json
def repair(json: bool) -> None:
    """Build a sound store from a damaged one, and keep the original.

    The command saves all that is readable, reads lost turns again from the agents' files that still
    exist, and says what it could not get back. It changes nothing in a sound store.
    """
    require_person_if_private("repair the store")
    home = Home()
    reports = []
    with exiting_when_terminated():
        for report in repair_store(home, load_config(home.config)):
            reports.append(report)
            for warning in report.warnings:
                tell(warning)
            if not json:
                show(*map(one_line, _report_lines(report)))
    if json:
        show_json({"repaired": list(map(_to_json, reports))})
    elif not reports:
        show("The store is sound. Nothing was changed.")


def _report_lines(report: RepairReport) -> list[str]:
    lines = [f"Repaired {report.path}, which was damaged: {report.problem}."]
    if report.read_again:
        lines.append(
            f"Read {format_count(report.read_again, 'turn')} again from the agents' files."
        )
    lines += [loss.message for loss in report.lost] or ["Nothing was lost."]
    return [*lines, f"The original is {report.original}. Delete it when you no longer need it."]


def _to_json(report: RepairReport) -> dict[str, object]:
    return asdict(report) | {"path": str(report.path), "original": str(report.original)}
