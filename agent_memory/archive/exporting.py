"""From the store to records."""

from collections import defaultdict
from collections.abc import Iterator

from agent_memory.times import rfc3339
from sinks.history import History, ref_of
from sinks.sqlite import rows
from sinks.sqlite.forgetting import particular, remembered
from sinks.sqlite.history import all_sessions, connection_of

FORMAT = "agent-memory"
VERSION = 1
FLAGS = {
    "positional": rows.POSITIONAL,
    "failed": rows.FAILED,
    "abandoned": rows.ABANDONED,
    "inherited": rows.INHERITED,
}


def records(history: History) -> Iterator[dict[str, object]]:
    yield {"type": "header", "format": FORMAT, "version": VERSION}
    for session in all_sessions(connection_of(history)):
        if turns := history.outline(session):
            yield _session(session)
        effects = _effects_by_turn(history, session)
        for turn, text in history.texts(turns):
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
        yield {
            "type": "forgotten",
            **rule._asdict(),
            "key": _hex(rule.key),
            "digest": _hex(rule.digest),
            "since": rfc3339(rule.since),
            "until": rfc3339(rule.until),
        }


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
