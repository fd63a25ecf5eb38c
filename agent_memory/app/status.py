"""Whether capture is keeping up, and what it has had to leave."""

import sqlite3
from collections import Counter
from dataclasses import asdict
from os.path import exists, expanduser, isdir
from pathlib import Path
from typing import Any

from agent_memory.app.privacy_report import privacy_report
from agent_memory.core.memory_switches import switches
from agent_memory.core.times import rfc3339
from agent_memory.ingest.drift import drifts
from agent_memory.ingest.factory import configured_sources
from agent_memory.ingest.watcher_status import running_watcher
from agent_memory.store.context import StoreContext
from agent_memory.team.joined import joined_team
from pipeline.discovery import discover_all
from pipeline.kinds import KINDS
from pipeline.protocols import Source
from pipeline.reader import HELD
from sinks.errors import DamagedError
from sinks.sqlite import counts
from sinks.sqlite.edits import needs_scrub
from sinks.sqlite.history import connection_of
from sources.registry import BUILT_IN


def status_report(store: StoreContext) -> dict[str, Any]:
    """As `status --json` prints it."""
    config, now = store.config, store.clock()
    sources = configured_sources(config)
    sightings = discover_all(sources, store.privacy.policy)
    with store.reading() as history:
        hidden = _hidden_transcripts(store, db := connection_of(history))
        sessions, turns = counts.sessions_by_agent(db), counts.turns_by_agent(db)
        marks, backlog = counts.marks(db), counts.backlog(db)
        skipped = counts.skipped(db)
        models = counts.models(db)
        # The inbox's format is our own: a bad line there is the app's mistake.
        readings = (each for each in counts.readings(db) if each.agent in BUILT_IN)
        drift = list(drifts(each for each in readings if each.path not in hidden))
        is_unscrubbed = needs_scrub(db)
    marks = {id: m._replace(retry_at=None) if m.retry_at == HELD else m for id, m in marks.items()}
    behind = [s for s in sightings if s.is_due(marks, now) or marks[s.id].failed]
    skipped = [each for each in skipped if each[0] not in hidden]
    agents = {}
    expected = [source.runtime for source in sources if source.runtime in BUILT_IN]
    for agent in dict.fromkeys([*expected, *sessions, *(each.source.runtime for each in behind)]):
        waiting = [each.modified_at for each in behind if each.source.runtime == agent]
        count, newest = sessions.get(agent, (0, None))
        kinds = turns.get(agent, Counter())
        agents[agent] = {
            "sessions": count,
            "messages": kinds["user"] + kinds["assistant"],
            "turns": kinds.total(),
            "updated_at": rfc3339(newest),
            "sessions_behind": len(waiting),
            "lag_seconds": max(0, now - min(waiting, default=now)) // 1000,
        }
    by_kind = sum(turns.values(), Counter[str]())
    if models and models[-1] != config.embedding.model:  # the new one has yet to start
        backlog = by_kind["user"] + by_kind["assistant"]
    skipped = [each for each in skipped if not _has_left_inbox(each[0], sources)]
    reasons = Counter[str]()
    for _, reason, count in skipped:
        reasons[reason] += count
    return {
        "ingester": asdict(watcher) if (watcher := running_watcher(store.home)) else None,
        "store": str(store.home.history),
        "store_bytes": store.home.store_bytes(),
        **{
            name: sum(a[name] for a in agents.values())
            for name in ("sessions", "messages", "turns")
        },
        "turns_by_kind": {kind: by_kind[kind] for kind in KINDS},
        "agents": agents,
        "memory": _memory(store),
        "team": _team(store),
        "embedding": {"model": config.embedding.model, "enabled": config.embedding.enabled},
        "missing_roots": [
            root for roots in config.roots.values() for root in roots if not isdir(expanduser(root))
        ],
        "privacy": privacy_report(store),
        "removal_unfinished": is_unscrubbed,
        "backlog": backlog,
        "skipped": dict(reasons),
        "skipped_in": [{"path": p, "reason": reason, "count": n} for p, reason, n in skipped],
        "drift": list(map(asdict, drift)),
        "deferred": [failure_json(failure) for failure in deferred_files(store)],
    }


def deferred_files(store: StoreContext) -> list[counts.Failure]:
    with store.reading() as history:
        hidden = _hidden_transcripts(store, db := connection_of(history))
        return [each for each in counts.failures(db) if each.path not in hidden]


def _hidden_transcripts(store: StoreContext, db: sqlite3.Connection) -> set[str]:
    """Return the files whose paths would name a project that the caller may not see."""
    if not (hidden := store.hidden):
        return set()
    cursors = db.execute("SELECT path, project, cwd, id FROM cursors")
    return {path for path, project, cwd, id in cursors if hidden(project, cwd, None if cwd else id)}


def _memory(store: StoreContext) -> dict[str, Any]:
    count, pinned, problem = 0, 0, None
    counting = "SELECT count(*), coalesce(sum(pinned), 0) FROM memories WHERE deleted = 0"
    try:
        with store.knowledge.reading() as sql:
            [(count, pinned)] = sql.rows(counting)
    except DamagedError as error:
        problem = str(error)
    switched = sorted(switches(store.home))
    return {"count": count, "pinned": pinned, "switched": switched, "problem": problem}


def _team(store: StoreContext) -> dict[str, Any] | None:
    """As far as it is known without asking the server."""
    if not (team := joined_team(store)):
        return None
    from agent_memory.team.client.sessions import unsent  # which others need not load

    own = team.settings
    return {"url": own.url, "shares": len(own.shares), "unsent_sessions": len(unsent(store, own))}


def _has_left_inbox(path: str, sources: list[Source]) -> bool:
    """Deleting such a file is how one is done with it, bad lines and all."""
    roots = (root for each in sources if each.runtime not in BUILT_IN for root in each.roots())
    return not exists(path) and any(map(Path(path).is_relative_to, roots))


def failure_json(failure: counts.Failure) -> dict[str, object]:
    return failure._asdict() | {"retry_at": rfc3339(failure.retry_at)}
