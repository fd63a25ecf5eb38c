"""The `doctor` command."""

from collections.abc import Iterator
from dataclasses import asdict

import click

from agent_memory.cli import options
from agent_memory.cli.setup import installed_parts, runtimes
from agent_memory.cli.terminal import show, show_json, style_line
from agent_memory.core.home import Home
from agent_memory.core.text import format_count, one_line
from agent_memory.doctor.check import Check
from agent_memory.setup.parts import chosen_agents

_STATUS_LABELS = {
    "ok": ("ok  ", "green"),
    "warning": ("warn", "yellow"),
    "failure": ("FAIL", "red"),
}


@click.command()
@runtimes
@click.option("--yes", is_flag=True, hidden=True)  # accepted, though it never asks
@options.json
def doctor(runtimes: tuple[str, ...], yes: bool, json: bool) -> None:
    """Test every hook, the MCP server, the store, the model and the service.

    It prints the fix for each failure, and exits with status 1 if there is any.
    """
    checks = []
    for check in _checks(runtimes):
        checks.append(check)
        if not json:
            _show(check)
    failures = sum(check.status == "failure" for check in checks)
    if json:
        show_json({"ok": not failures, "checks": list(map(asdict, checks))})
    else:
        show("", f"{format_count(failures, 'failure')}." if failures else "No failures.")
    raise SystemExit(1 if failures else 0)


def _checks(runtimes: tuple[str, ...]) -> Iterator[Check]:
    # The MCP client takes most of a second to import, which `--help` can do without.
    from agent_memory.doctor.agents import agent_checks
    from agent_memory.doctor.memory_switch import memory_checks
    from agent_memory.doctor.own import own_checks

    yield from own_checks(Home(), options.audience())
    parts = installed_parts()
    agents = chosen_agents(runtimes)
    is_any_connected = any(any(parts.present_parts(agent)) for agent in agents)
    for agent in agents:
        yield from agent_checks(parts, agent, is_expected=bool(runtimes) or not is_any_connected)
        yield from memory_checks(parts, agent)


def _show(check: Check) -> None:
    label, colour = _STATUS_LABELS[check.status]
    subject = click.style(f"{check.subject:15} {check.name:10}", bold=True)
    show(f"{click.style(label, colour)}  {subject}  {one_line(check.detail)}")
    if check.fix:
        show(" " * 34 + style_line(check.fix, fg=colour))
