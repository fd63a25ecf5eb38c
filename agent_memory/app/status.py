"""`status`: what is stored, whether capture is keeping up, and what it has had to leave out."""

import os
from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from agent_memory.app.deferred_files import deferred_files, failure_json, hidden_transcripts
from agent_memory.app.privacy_report import privacy_report
from agent_memory.core.config import Config
from agent_memory.core.memory_switches import load_switches
from agent_memory.core.times import rfc3339
from agent_memory.ingest.drift import detect_drift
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
    """Return the report that `status --json` prints."""
    config = store.config
    now = store.clock()
    sources = configured_sources(config)
    transcripts = discover_all(sources, store.privacy.policy)
    with store.reading() as history:
        db = connection_of(history)
        hidden = hidden_transcripts(store, db)
        sessions = counts.sessions_by_agent(db)
        turns = counts.turns_by_agent(db)
        cursors = counts.marks(db)
        backlog = counts.backlog(db)
        skipped = counts.skipped(db)
        empty = counts.empty_transcripts(db)
        models = counts.models(db)
        drift = list(
            detect_drift(
                reading
                for reading in counts.transcript_reports(db)
                # The inbox's format is our own: a bad line there is the app's mistake.
                if reading.agent in BUILT_IN and reading.path not in hidden
            )
        )
        is_unscrubbed = needs_scrub(db)

    # A transcript that is held back is reported under `privacy`, and is not behind.
    for id, cursor in cursors.items():
        if cursor.retry_at == HELD:
            cursors[id] = cursor._replace(retry_at=None)
    behind: dict[str, list[int]] = {}  # when each unread transcript changed, by agent
    for transcript in transcripts:
        if transcript.is_due(cursors, now) or cursors[transcript.id].failed:
            behind.setdefault(transcript.source.runtime, []).append(transcript.modified_at)

    expected = [source.runtime for source in sources if source.runtime in BUILT_IN]
    agents = {
        agent: _agent_status(
            sessions.get(agent, (0, None)), turns.get(agent, Counter()), behind.get(agent, []), now
        )
        for agent in dict.fromkeys([*expected, *sessions, *behind])
    }
    by_kind = sum(turns.values(), Counter[str]())
    if models and models[-1] != config.embedding.model:  # the new model has yet to start
        backlog = by_kind["user"] + by_kind["assistant"]

    skipped_in = []
    skipped_by_reason = Counter[str]()
    for path, reason, count in skipped:
        if path not in hidden and not _was_deleted_from_inbox(path, sources):
            skipped_in.append({"path": path, "reason": reason, "count": count})
            skipped_by_reason[reason] += count

    with_content = {each.transcript.path for each in transcripts if each.size}
    watcher = running_watcher(store.home)
    if watcher and not store.privacy.audience.is_owner and store.privacy.has_rules:
        watcher = replace(watcher, unreadable=[])  # a folder's name may be a sealed project's
    return {
        "ingester": asdict(watcher) if watcher else None,
        "store": str(store.home.history),
        "store_bytes": store.home.store_bytes(),
        "sessions": sum(agent["sessions"] for agent in agents.values()),
        "messages": sum(agent["messages"] for agent in agents.values()),
        "turns": sum(agent["turns"] for agent in agents.values()),
        "turns_by_kind": {kind: by_kind[kind] for kind in KINDS},
        "agents": agents,
        "memory": _memory_status(store),
        "team": _team_status(store),
        "embedding": {
            "model": config.embedding.model,
            "enabled": config.embedding.is_on,
            "unavailable": config.embedding.missing_library,
        },
        "missing_roots": _missing_roots(config),
        "privacy": privacy_report(store),
        "removal_unfinished": is_unscrubbed,
        "backlog": backlog,
        "skipped": dict(skipped_by_reason),
        "skipped_in": skipped_in,
        "empty_transcripts": [
            path for path in empty if path in with_content and path not in hidden
        ],
        "drift": list(map(asdict, drift)),
        "deferred": [failure_json(failure) for failure in deferred_files(store)],
    }


def _agent_status(
    sessions: tuple[int, int | None], turns: Counter[str], unread_since: list[int], now: int
) -> dict[str, Any]:
    count, last_active = sessions
    return {
        "sessions": count,
        "messages": turns["user"] + turns["assistant"],
        "turns": turns.total(),
        "updated_at": rfc3339(last_active),
        "sessions_behind": len(unread_since),
        "lag_seconds": max(0, now - min(unread_since, default=now)) // 1000,
    }


def _memory_status(store: StoreContext) -> dict[str, Any]:
    count = pinned = 0
    problem = None
    query = "SELECT count(*), coalesce(sum(pinned), 0) FROM memories WHERE deleted = 0"
    try:
        with store.knowledge.reading() as sql:
            [(count, pinned)] = sql.rows(query)
    except DamagedError as error:
        problem = str(error)
    switched = sorted(load_switches(store.home))
    return {"count": count, "pinned": pinned, "switched": switched, "problem": problem}


def _team_status(store: StoreContext) -> dict[str, Any] | None:
    """Describe this machine's sharing, as far as it is known without asking the server."""
    team = joined_team(store)
    if not team:
        return None
    from agent_memory.team.client.sessions import unsent  # which others need not load

    settings = team.settings
    return {
        "url": settings.url,
        "shares": len(settings.shares),
        "unsent_sessions": len(unsent(store, settings)),
    }


def _missing_roots(config: Config) -> list[str]:
    return [
        root
        for roots in config.roots.values()
        for root in roots
        if not os.path.isdir(os.path.expanduser(root))
    ]


def _was_deleted_from_inbox(path: str, sources: list[Source]) -> bool:
    """Return whether an app has deleted this file, which ends any report of its bad lines."""
    roots = (root for each in sources if each.runtime not in BUILT_IN for root in each.roots())
    return not os.path.exists(path) and any(map(Path(path).is_relative_to, roots))
