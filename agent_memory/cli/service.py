"""`service install`, `uninstall`, `status` and `logs`."""

import time
from contextlib import closing, suppress
from dataclasses import asdict

import click

from agent_memory.cli import options
from agent_memory.cli.options import settings
from agent_memory.cli.terminal import show, show_json, show_table, tell
from agent_memory.core.text import printable
from agent_memory.service import control, job
from agent_memory.service.control import Status
from agent_memory.service.logs import LogReader

_FOLLOW_SECONDS = 0.25


@click.group()
def service() -> None:
    """Capture in the background, from login on, under launchd or systemd."""


@service.command()
def install() -> None:
    """Install the service and start it. Run it again if an agent's folder or the store moves."""
    home, _ = settings()  # a wrong config is better refused here than in a restart loop
    change = control.install(home)
    for name in job.withheld():
        tell(f"{name} may hold a password, so the service does not get it.")
    if job.withheld():
        tell("If the model's download needs that, run `agent-memory ingest` once in this shell.")
    outcomes = {
        control.Change.INSTALLED: "Installed the service. It is running, and starts at login.",
        control.Change.REPLACED: "Updated the service and restarted it.",
        control.Change.NONE: "The service is already installed and running.",
    }
    show(outcomes[change])


@service.command()
def uninstall() -> None:
    """Stop the service and remove it. Your history stays."""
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
        show_table(_facts(report), [{"bold": True}], cut=False)
    if report.unavailable:
        tell(report.unavailable)
        raise SystemExit(1)


@service.command()
@click.option("--lines", "-n", type=click.IntRange(0, 10**9), default=50, help="How many.")
@click.option("--follow", "-f", is_flag=True, help="Then print new lines, until Ctrl-C.")
def logs(lines: int, follow: bool) -> None:
    """Print the end of the watcher's log."""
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
            for line in log.fresh():
                show(printable(line))


def _facts(report: Status) -> list[tuple[str, str]]:
    if report.running:
        state = f"running under {report.manager}, pid {report.pid}"
    else:
        state = "installed, but not running" if report.installed else "not installed"
        state += "; `agent-memory service install` starts it" if report.manager else ""
    other = report.watcher_pid not in (None, report.pid)
    facts = {
        "Service": state,
        "Not capturing": report.problem,
        "Last error": report.error,
        "Watcher": f"pid {report.watcher_pid}, started outside the service" if other else None,
        "Definition": report.file,
        "Store": report.store,
        "Log": report.log,
    }
    return [(heading, fact) for heading, fact in facts.items() if fact]
