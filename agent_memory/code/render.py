"""Answers about code, as text and as JSON."""

from collections.abc import Sequence

from agent_memory.code.knowledge import Known, Past, Recalled
from agent_memory.code.model import Located, State, Symbol
from agent_memory.core.text import one_line
from agent_memory.core.times import local_time, rfc3339
from pipeline.refs import QUOTATION_NOTICE

KNOWLEDGE_SHOWN = 20
REQUEST_CHARS = 160

_SINCE: dict[State, str] = {
    "current": "current",
    "changed": "the code has changed since",
    "ambiguous": "ambiguous: it may be about other code",
    "gone": "the code is gone",
}


def anchor_text(recalled: Recalled) -> str:
    return as_text(_heading(recalled), knowledge_lines(recalled.knowledge, recalled.symbol))


def recall_text(recalled: Recalled) -> str:
    quoted = knowledge_lines(recalled.knowledge, recalled.symbol)
    for is_sure, what in ((True, "it"), (False, "its file")):
        if sessions := [past for past in recalled.sessions if past.is_sure == is_sure]:
            quoted += [f"Sessions that changed {what}:", *map(_session_line, sessions)]
    nothing = ["Nothing is attached to it."] * (not recalled.knowledge)
    return as_text([*_heading(recalled), *nothing], quoted)


def as_text(ours: Sequence[str], quoted: Sequence[str] = ()) -> str:
    """With the notice at the top, where capture looks for it."""
    body = "\n".join(map(one_line, [*ours, *quoted]))
    return f"{QUOTATION_NOTICE}\n{body}" if quoted else body


def knowledge_lines(knowledge: Sequence[Known], about: Symbol | None = None) -> list[str]:
    lines = []
    for target, on, state, at in knowledge[:KNOWLEDGE_SHOWN]:
        where = "" if on.symbol == about else f" on {on.symbol.label}"
        facts = [
            target.path or target.id,
            local_time(at, "%Y-%m-%d"),
            _SINCE[state],
            *target.remarks,
        ]
        facts += [f"from teammate {target.author}"] * bool(target.author)
        facts += [on.anchor.id] * (state in ("ambiguous", "gone") and on.symbol != about)
        lines.append(f"- {target.type}{where}: {target.summary} [{'; '.join(facts)}]")
    more = len(knowledge) - len(lines)
    return lines + [f"And {more} more: recall a narrower part, or use --json."] * (more > 0)


def anchor_json(recalled: Recalled) -> dict[str, object]:
    return {
        "anchor": _located_json(recalled.symbol, recalled.anchor) | {"state": recalled.state},
        "notices": recalled.notices,
        "knowledge": list(map(known_json, recalled.knowledge)),
        "about": QUOTATION_NOTICE,
    }


def recall_json(recalled: Recalled) -> dict[str, object]:
    return anchor_json(recalled) | {"sessions": list(map(_session_json, recalled.sessions))}


def known_json(known: Known) -> dict[str, object]:
    target, on, state, at = known
    names = ("id", "type", "summary", "path", "remarks", "author")
    facts = {name: getattr(target, name) for name in names}
    anchor = _located_json(on.symbol, on)
    return facts | {"state": state, "attached_at": rfc3339(at), "anchor": anchor}


def _heading(recalled: Recalled) -> list[str]:
    symbol, located, state = recalled.symbol, recalled.anchor, recalled.state
    name = "the repository" if symbol.kind == "repository" else f"{symbol.kind} {symbol.label}"
    if not located:
        return [f"{name}: {state}.", *recalled.notices]
    seen = "" if located.match.symbol else "last seen as "
    lines = [f"{located.anchor.id}, {seen}{name}: {state}."]
    if formerly := located.formerly[:3]:
        lines.append(f"Also seen as {', '.join(each.address for each in formerly)}.")
    if candidates := located.match.candidates:
        lines.append(f"It may now be {' or '.join(each.label for each in candidates)}.")
        lines.append(f"To settle it, anchor the right one as the same as {located.anchor.id}.")
    return lines + recalled.notices


def _located_json(symbol: Symbol, located: Located | None) -> dict[str, object]:
    return {
        "id": located and located.anchor.id,
        **symbol.json(),
        "formerly": [each.json() for each in located.formerly] if located else [],
        "candidates": [each.json() for each in located.match.candidates] if located else [],
    }


def _session_line(past: Past) -> str:
    change = past.blamed.changes[0]
    request = one_line(change.request.text) if change.request else "(no request is recorded)"
    request = request[:REQUEST_CHARS] + "…" * (len(request) > REQUEST_CHARS)
    return f"- {change.ref} {past.blamed.session.agent} {local_time(change.at)}: {request}"


def _session_json(past: Past) -> dict[str, object]:
    session, change = past.blamed.session, past.blamed.changes[0]
    return {
        "session": session.name,
        "agent": session.agent,
        "ref": change.ref,
        "at": rfc3339(change.at),
        "request": change.request and change.request.text,
        "changed": "it" if past.is_sure else "its file",
    }
