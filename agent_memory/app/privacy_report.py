"""What each privacy rule covers, and settling the sessions whose project cannot be told."""

import os
import shlex
from collections import Counter
from contextlib import closing
from typing import Any

from agent_memory.connect.registry import AGENTS
from agent_memory.core.errors import UserError
from agent_memory.core.text import counted
from agent_memory.store.context import StoreContext
from pipeline.privacy.directories import Name, Place
from pipeline.privacy.policy import Policy, Verdict
from pipeline.projects import normalize_remote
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
    """Count the sessions of each rule, and list those that are held back or sealed on doubt.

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
        if doubt := policy.doubt(origin):
            if policy.verdict(origin) == Verdict.HOLD and origin.transcript:
                unsettled[*doubt, "held"] += 1
            elif is_stored and policy.is_sealed_on_doubt(origin):
                unsettled[*doubt, "sealed"] += 1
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
    covered = counted(rule["sessions"], "session") if rule["sessions"] else "no session"
    return f"{rule['setting']} {rule['pattern']} covers {covered}"


def unsettled_line(entry: dict[str, Any]) -> str:
    state = "held back" if entry["treated_as"] == "held" else "treated as sealed"
    sessions = counted(entry["sessions"], "session")
    return f"{sessions} {state} ({entry['reason']}): `{entry['command']}`"


def settle(store: StoreContext, targets: list[str], project: str | None) -> list[str]:
    """Record which project some directories or sessions belong to. Returns them in full.

    With no project, each is a project of its own.
    """
    policy = store.privacy.policy
    named = _place_of(project, policy) if project else None
    in_full = [_unsettled_target(each, policy) for each in targets]
    for target in in_full:
        own = Place(names=frozenset([Name(target)] if os.path.isabs(target) else []))
        policy.directories.settle(target, named or own)
    with closing(connect(store.home.history)) as db:
        reconsider_left_out(db)
    return in_full


def _unsettled_target(typed: str, policy: Policy) -> str:
    """Return a session's id, or a directory in full. Raises if there is nothing to settle."""
    if typed.partition(":")[0] in AGENTS:
        return typed
    directory = os.path.abspath(os.path.expanduser(typed))
    if not (policy.directories.place(directory).doubt or policy.directories.is_settled(directory)):
        raise UserError(f"The project of {directory} is known, so there is nothing to settle.")
    return directory


def _place_of(project: str, policy: Policy) -> Place:
    if project.startswith(("/", "~", ".")) or os.path.isdir(project):
        place = policy.directories.place(os.path.abspath(os.path.expanduser(project)))
        if place.doubt:
            raise UserError(f"{project} cannot be read. Name its remote instead.", "not_found")
        return place
    remote = normalize_remote(project) or project.lower().strip("/").removesuffix(".git")
    if remote.count("/") < 2 and "." not in remote.partition("/")[0]:
        raise UserError(
            f"{project!r} is no folder here. Give a folder, or a remote in full, as in"
            " github.com/acme/shop."
        )
    names = policy.directories.remotes.spellings(remote)
    return Place(names=frozenset(map(Name, names)), identity=frozenset(names))
