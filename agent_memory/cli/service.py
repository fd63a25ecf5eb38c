"""The `service` commands: `install`, `uninstall`, `status` and `logs`."""

import sys
import time
from contextlib import closing, suppress
from dataclasses import asdict

import click

from agent_memory.app.folder_access import how_to_grant_access
from agent_memory.cli import options
from agent_memory.cli.options import load_settings
from agent_memory.cli.terminal import show, show_json, show_table, tell
from agent_memory.core.text import printable
from agent_memory.service import control, job
from agent_memory.service.control import Status
from agent_memory.service.logs import LogReader

_FOLLOW_SECONDS = 0.25


@click.group()
def service() -> None:
    """Manage the service that captures sessions in the background from login on.

    It runs under launchd on macOS, and under systemd on Linux.
    """


@service.command()
def install() -> None:
    """Install the service and start it.

    Run this again if an agent's folder or the store moves.
    """
    home, _ = load_settings()  # a wrong config is better refused here than in a restart loop
    change = control.install(home)
    for name in job.withheld_variables():
        tell(f"{name} may hold a password, so the service does not get it.")
    if job.withheld_variables():
        tell("If the model's download needs that, run `agent-memory ingest` once in this shell.")
    outcomes = {
        control.Change.INSTALLED: "Installed the service. It is running, and starts at login.",
        control.Change.REPLACED: "Updated the service and restarted it.",
        control.Change.NONE: "The service is already installed and running.",
    }
    show(outcomes[change])
    if sys.platform == "darwin":
        tell(
            "macOS keeps a service out of Documents, Desktop, Downloads and other drives. Hooks"
            " tell it the projects there. To let it read them itself:"
        )
        tell(how_to_grant_access())


@service.command()
def uninstall() -> None:
    """Stop the service and remove it. Your history is kept."""
    home = control.service_home()
    if control.uninstall():
        show(printable(f"Removed the service. Your history is still in {home.folder}."))
    else:
        show("No service is installed.")


@service.command()
@options.json
def status(json: bool) -> None:
    """Show whether the service is installed and running."""
    report = control.status()
    if json:
        show_json(asdict(report))
    else:
        show_table(_status_rows(report), [{"bold": True}], cut=False)
    if report.unavailable:
        tell(report.unavailable)
        raise SystemExit(1)


@service.command()
@click.option(
    "--lines", "-n", type=click.IntRange(0, 10**9), default=50, help="Print this many lines."
)
@click.option(
    "--follow", "-f", is_flag=True, help="Keep printing new lines until you press Ctrl-C."
)
def logs(lines: int, follow: bool) -> None:
    """Print the end of the service's log."""
    home = control.service_home()
    with closing(LogReader(home.log)) as log, suppress(KeyboardInterrupt):
        if latest := log.last(lines):
            show(*map(printable, latest))
        elif lines:
            tell(f"Nothing has been logged to {home.log} yet.")
        if error := control.last_error(home):
            tell(f"{job.errors_file(home)} ends: {error}")
        while follow:
            time.sleep(_FOLLOW_SECONDS)
            for line in log.new_lines():
                show(printable(line))


def _status_rows(report: Status) -> list[tuple[str, str]]:
    if report.running:
        state = f"running under {report.manager}, pid {report.pid}"
    else:
        state = "installed, but not running" if report.installed else "not installed"
        if report.manager:
            state += "; `agent-memory service install` starts it"
    is_other_watcher = report.watcher_pid not in (None, report.pid)
    rows = {
        "Service": state,
        "Not capturing": report.problem,
        "Last error": report.error,
        "Watcher": f"pid {report.watcher_pid}, started outside the service"
        if is_other_watcher
        else None,
        "Definition": report.file,
        "Store": report.store,
        "Log": report.log,
    }
    return [(heading, value) for heading, value in rows.items() if value]
