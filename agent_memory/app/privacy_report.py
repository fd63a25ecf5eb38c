"""Reports what each privacy rule covers, and settles sessions whose project is unknown."""

import os
import shlex
from collections import Counter
from contextlib import closing
from typing import Any

from agent_memory.connect.registry import AGENTS
from agent_memory.core.errors import UserError
from agent_memory.core.text import format_count
from agent_memory.store.context import StoreContext
from pipeline.privacy.directories import Name, Place
from pipeline.privacy.policy import Policy, Verdict
from pipeline.projects import normalize_remote
from pipeline.windows_paths import posix_path
from sinks.sqlite.counts import origins, reconsider_left_out
from sinks.sqlite.database import connect
from sinks.sqlite.history import connection_of

REASONS = {
    "gone": "the directory is gone",
    "unreadable": "the directory or repository cannot be read",
    "unnamed": "the agent has not named the directory",
}
TO_SETTLE = "Add --project if it belonged to another project. --all settles every one."


def privacy_report(store: StoreContext) -> dict[str, Any]:
    """Count each rule's sessions, and list those held back or sealed for want of a project.

    An agent is told none of it, since the rules name the projects that it may not see.
    """
    policy = store.privacy.policy
    if not (store.privacy.audience.is_owner and any(policy.patterns)):
        return {"rules": [], "unsettled": []}
    covered = Counter[tuple[str, str]]()
    unsettled = Counter[tuple[str, str, str]]()
    with store.reading() as history:
        seen = origins(connection_of(history))
    for origin, is_stored in seen:
        covered.update(policy.covering(origin))
        if unknown := policy.why_unsettled(origin):
            target, reason = unknown
            if policy.verdict(origin) == Verdict.HOLD and origin.transcript:
                unsettled[target, reason, "held"] += 1
            elif is_stored and policy.is_sealed_on_doubt(origin):
                unsettled[target, reason, "sealed"] += 1
    return {
        "rules": [
            {"setting": setting, "pattern": pattern, "sessions": covered[setting, pattern]}
            for setting, patterns in policy.patterns._asdict().items()
            for pattern in patterns
            if setting != "exclude_agents"  # whose names are checked, and whose files are not read
        ],
        "unsettled": [
            {
                "target": target,
                "reason": REASONS[reason],
                "treated_as": state,
                "sessions": count,
                "command": f"agent-memory settle {shlex.quote(target)}",
            }
            for (target, reason, state), count in sorted(unsettled.items())
        ],
    }


def rule_line(rule: dict[str, Any]) -> str:
    """Describe one of the report's `rules` in a line."""
    covered = format_count(rule["sessions"], "session") if rule["sessions"] else "no session"
    return f"{rule['setting']} {rule['pattern']} covers {covered}"


def unsettled_line(entry: dict[str, Any]) -> str:
    """Describe one of the report's `unsettled` entries in a line, with the command to run."""
    state = "held back" if entry["treated_as"] == "held" else "treated as sealed"
    sessions = format_count(entry["sessions"], "session")
    return f"{sessions} {state} ({entry['reason']}): `{entry['command']}`"


def unsettled_targets(store: StoreContext) -> list[str]:
    """List the directories and sessions whose project has to be settled."""
    return list(dict.fromkeys(entry["target"] for entry in privacy_report(store)["unsettled"]))


def settle(store: StoreContext, targets: list[str], project: str | None) -> list[str]:
    """Record which project some directories or sessions belong to, and return their full names.

    With no project, each is a project of its own.
    """
    policy = store.privacy.policy
    named = _resolve_project(project, policy) if project else None
    full_names = [_resolve_target(each, policy) for each in targets]
    for target in full_names:
        own = Place(names=frozenset([Name(target)] if os.path.isabs(target) else []))
        policy.directories.settle(target, named or own)
    with closing(connect(store.home.history)) as db:
        reconsider_left_out(db)
    return full_names


def _resolve_target(typed: str, policy: Policy) -> str:
    """Return a session's id, or a directory in full. Raises if there is nothing to settle."""
    runtime, _, _ = typed.partition(":")
    if runtime in AGENTS:
        return typed
    directory = os.path.abspath(os.path.expanduser(posix_path(typed)))
    if not (
        policy.directories.place(directory).unknown_reason
        or policy.directories.is_settled(directory)
    ):
        raise UserError(f"The project of {directory} is known, so there is nothing to settle.")
    return directory


def _resolve_project(project: str, policy: Policy) -> Place:
    """Return the project that a folder or a remote names. Raises UserError if it names none."""
    if project.startswith(("/", "~", ".")) or os.path.isdir(project):
        place = policy.directories.place(os.path.abspath(os.path.expanduser(project)))
        if place.unknown_reason:
            raise UserError(f"{project} cannot be read. Name its remote instead.", "not_found")
        return place
    remote = normalize_remote(project) or project.lower().strip("/").removesuffix(".git")
    host, _, _ = remote.partition("/")
    if remote.count("/") < 2 and "." not in host:
        raise UserError(
            f"{project!r} is no folder here. Give a folder, or a remote in full, as in"
            " github.com/acme/shop."
        )
    names = policy.directories.remotes.spellings(remote)
    return Place(names=frozenset(map(Name, names)), identity=frozenset(names))
