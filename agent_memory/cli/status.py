"""The `status` command."""

import os
from datetime import datetime
from typing import Any

import click

from agent_memory.app.folder_access import how_to_grant_access
from agent_memory.app.privacy_report import TO_SETTLE, rule_line, unsettled_line
from agent_memory.app.status import status_report
from agent_memory.cli import options
from agent_memory.cli.terminal import show, show_json, show_table
from agent_memory.core.text import format_count, format_size
from agent_memory.core.times import duration, local_time

_PATHS_SHOWN = 3
_UNSETTLED_SHOWN = 10


@click.command()
@options.json
def status(json: bool) -> None:
    """Show what is stored, and whether capture is keeping up."""
    report = status_report(options.current_store())
    if json:
        show_json(report)
        return
    show_agents(report)
    show("")
    show_table(_facts(report), [{"bold": True}], cut=False)


def show_agents(report: dict[str, Any]) -> None:
    """Print a table of each agent's sessions, and of how far capture is behind."""
    rows = [("agent", "sessions", "messages", "last active", "capture")]
    for name, agent in report["agents"].items():
        at = agent["updated_at"] and datetime.fromisoformat(agent["updated_at"]).timestamp()
        lag = "up to date" if agent["sessions"] else "nothing to capture"
        if behind := agent["sessions_behind"]:
            delay = duration(agent["lag_seconds"] * 1000)
            lag = f"{format_count(behind, 'session')} behind, by {delay}"
        last_active = local_time(int(at * 1000)) if at else "-"
        rows.append((name, f"{agent['sessions']:,}", f"{agent['messages']:,}", last_active, lag))
    show_table(rows, [{"fg": "magenta"}], cut=False)


def _facts(report: dict[str, Any]) -> list[tuple[str, str]]:
    """Return the heading and the text of each row under the table of agents."""
    embedding = report["embedding"]
    backlog = report["backlog"]
    waiting = f"{format_count(backlog, 'message')} waiting" if backlog else "up to date"
    off = f"off. {embedding['unavailable']}" if embedding["unavailable"] else "off"
    facts = [
        ("Watcher", _describe_watcher(report["ingester"])),
        ("Store", f"{format_size(report['store_bytes'])} in {os.path.dirname(report['store'])}"),
        ("Memory", _describe_memory(report["memory"])),
        ("Embedding", f"{waiting} ({embedding['model']})" if embedding["enabled"] else off),
    ]
    if team := report["team"]:
        shared = format_count(team["shares"], "share")
        unsent = format_count(team["unsent_sessions"], "session")
        facts.append(("Team", f"{team['url']}: {shared}, {unsent} to send"))
    skipped = [f"{count:,} {reason}" for reason, count in report["skipped"].items()]
    skipped += _short_list([f"in {each['path']}" for each in report["skipped_in"]])
    failed = _short_list([f"{each['path']}: {each['error']}" for each in report["deferred"]])
    facts += _under_heading("Damaged records", skipped or ["none"])
    if empty := report["empty_transcripts"]:
        facts += _under_heading("Nothing read from", _short_list(empty))
    facts += _under_heading("Deferred files", failed or ["none"])
    if unreadable := report["ingester"] and report["ingester"]["unreadable"]:
        lines = [*_short_list(unreadable), how_to_grant_access()]
        facts += _under_heading("Watcher cannot read", lines)
    facts += _privacy_facts(report["privacy"])
    facts += [("WARNING", drift["message"]) for drift in report["drift"]]
    facts += [("Missing root", root) for root in report["missing_roots"]]
    if report["removal_unfinished"]:
        facts.append(("Removal", "interrupted; run `agent-memory forget` to finish it"))
    return facts


def _privacy_facts(privacy: dict[str, Any]) -> list[tuple[str, str]]:
    rules = list(map(rule_line, privacy["rules"]))
    unsettled = _short_list(
        [unsettled_line(each) for each in privacy["unsettled"]], _UNSETTLED_SHOWN
    )
    if unsettled:
        unsettled.append(TO_SETTLE)
    return _under_heading("Privacy rules", rules) + _under_heading("Project unknown", unsettled)


def _under_heading(heading: str, lines: list[str]) -> list[tuple[str, str]]:
    """Return a row for each line, with the heading only beside the first."""
    return [(heading if number == 0 else "", line) for number, line in enumerate(lines)]


def _describe_memory(memory: dict[str, Any]) -> str:
    if memory["problem"]:
        return str(memory["problem"])
    counts = f"{format_count(memory['count'], 'memory')}, {memory['pinned']:,} pinned"
    switched = ", ".join(memory["switched"])
    return f"{counts}; replaces the built-in memory of {switched}" if switched else counts


def _describe_watcher(watcher: dict[str, Any] | None) -> str:
    if watcher is None:
        return "not running; `agent-memory service install` keeps one running"
    process = f"process {watcher['pid']}, version {watcher['version']}"
    if watcher["problem"]:
        return f"NOT CAPTURING ({process}): {watcher['problem']}"
    return f"running ({process})"


def _short_list(lines: list[str], most: int = _PATHS_SHOWN) -> list[str]:
    """Return the first few distinct lines, and count the rest."""
    lines = list(dict.fromkeys(lines))
    if len(lines) <= most:
        return lines
    return [*lines[:most], f"and {len(lines) - most:,} more; --json lists all"]
