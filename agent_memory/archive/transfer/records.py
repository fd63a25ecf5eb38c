"""From the store to records."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from agent_memory.core.times import rfc3339
from pipeline.projects import ProjectTest
from sinks import rows
from sinks.history import DAMAGED_TEXT, LOST_TEXT, History, ref_of
from sinks.sqlite.forget import particular, remembered
from sinks.sqlite.history import SqliteHistory, all_sessions, connection_of

FORMAT = "agent-memory"
VERSION = 1
FLAGS = {
    "positional": rows.POSITIONAL,
    "failed": rows.FAILED,
    "abandoned": rows.ABANDONED,
    "inherited": rows.INHERITED,
}


def records(
    history: History, hidden: ProjectTest | None, on_damaged: Callable[[str, str], None]
) -> Iterator[dict[str, object]]:
    """Yield history's records. `on_damaged` is given the session and ref of each unreadable turn.

    A turn whose text is damaged or lost is left out, so that a good copy can be imported later.
    """
    left_out = hidden_sessions(history, hidden)
    yield {"type": "header", "format": FORMAT, "version": VERSION}
    for session in all_sessions(connection_of(history)):
        if session.name in left_out:
            continue
        if turns := history.outline(session):
            yield _session(session)
        effects = _effects_by_turn(history, session)
        for turn, text in history.texts(turns):
            if text is DAMAGED_TEXT:
                on_damaged(session.name, ref_of(session, turn))
            if text is DAMAGED_TEXT or text == LOST_TEXT:
                continue
            yield {
                "type": "turn",
                "session": session.name,
                "ref": ref_of(session, turn),
                "key": _hex(turn.key),
                "kind": turn.kind,
                "at": rfc3339(turn.at),
                "branch": turn.branch or None,
                **{name: True for name, flag in FLAGS.items() if turn.flags & flag},
                **({"call": _hex(turn.call)} if turn.call else {}),
                **({"effects": effects[turn.id]} if turn.id in effects else {}),
                "text": text,
            }
    for rule in filter(particular, remembered(connection_of(history))):
        if rule.session in left_out or (hidden and rule.project and hidden(rule.project, None)):
            continue
        yield {
            "type": "forgotten",
            **rule._asdict(),
            "key": _hex(rule.key),
            "digest": _hex(rule.digest),
            "since": rfc3339(rule.since),
            "until": rfc3339(rule.until),
        }


def hidden_sessions(history: History, hidden: ProjectTest | None) -> set[str]:
    """Return the ids of the sessions that the caller may not see."""
    if not hidden:
        return set()
    shown = SqliteHistory(db := connection_of(history), hidden, silent=True).sessions()
    return {each.name for each in all_sessions(db)} - {each.name for each in shown}


def _session(session: rows.SessionRow) -> dict[str, object]:
    return {
        "type": "session",
        "id": session.name,
        "cwd": session.cwd,
        "project": session.project,
        "title": session.title or None,
        "parent": session.parent,
        "relation": session.relation,
        "updated_at": rfc3339(session.updated_at),
        "ended": bool(session.ended),
    }


def _effects_by_turn(history: History, session: rows.SessionRow) -> dict[int, list[object]]:
    by_turn = defaultdict[int, list[object]](list)
    for call, action, target, failed, project in history.effects.of([session.id]):
        by_turn[call.id].append(
            {"action": action, "target": target, "failed": failed, "project": project}
        )
    return by_turn


def _hex(number: int | None) -> str | None:
    """As a JSON number, most readers would round it."""
    return None if number is None else f"{number:016x}"
