"""Renders the answers of `code anchor` and `code recall`, as text and as JSON."""

from collections.abc import Sequence

from agent_memory.code.knowledge import AttachedKnowledge, CodeReport, SessionChange
from agent_memory.code.model import LocatedAnchor, State, Symbol
from agent_memory.core.text import one_line
from agent_memory.core.times import local_time, rfc3339
from pipeline.refs import QUOTATION_NOTICE

KNOWLEDGE_SHOWN = 20
REQUEST_CHARS = 160

_STATE_TEXT: dict[State, str] = {
    "current": "current",
    "changed": "the code has changed since",
    "ambiguous": "ambiguous: it may be about other code",
    "gone": "the code is gone",
    "unreadable": "not checked: its file is not UTF-8",
}


def anchor_text(report: CodeReport) -> str:
    return as_text(_heading(report), knowledge_lines(report.knowledge, report.symbol))


def recall_text(report: CodeReport) -> str:
    quoted = knowledge_lines(report.knowledge, report.symbol)
    for changed_symbol, what in ((True, "it"), (False, "its file")):
        sessions = [each for each in report.sessions if each.changed_symbol == changed_symbol]
        if sessions:
            quoted += [f"Sessions that changed {what}:", *map(_session_line, sessions)]
    heading = _heading(report)
    if not report.knowledge:
        heading.append("Nothing is attached to it.")
    return as_text(heading, quoted)


def as_text(ours: Sequence[str], quoted: Sequence[str] = ()) -> str:
    """Join our own lines and quoted ones. A quotation's notice is first, where capture looks."""
    body = "\n".join(map(one_line, [*ours, *quoted]))
    return f"{QUOTATION_NOTICE}\n{body}" if quoted else body


def knowledge_lines(
    knowledge: Sequence[AttachedKnowledge], about: Symbol | None = None
) -> list[str]:
    """Return a line for each memory or task. A line names its code, unless that is `about`."""
    lines = []
    for each in knowledge[:KNOWLEDGE_SHOWN]:
        target = each.target
        is_other_code = each.located.symbol != about
        where = f" on {each.located.symbol.label}" if is_other_code else ""
        details = [
            target.path or target.id,
            local_time(each.attached_at, "%Y-%m-%d"),
            _STATE_TEXT[each.state],
            *target.remarks,
        ]
        if target.author:
            details.append(f"from teammate {target.author}")
        if is_other_code and not each.located.match.symbol:
            details.append(each.located.anchor.id)
        lines.append(f"- {target.type}{where}: {target.summary} [{'; '.join(details)}]")
    if more := len(knowledge) - len(lines):
        lines.append(f"And {more} more: recall a narrower part, or use --json.")
    return lines


def anchor_json(report: CodeReport) -> dict[str, object]:
    return {
        "anchor": _located_json(report.symbol, report.anchor) | {"state": report.state},
        "notices": report.notices,
        "knowledge": list(map(knowledge_json, report.knowledge)),
        "about": QUOTATION_NOTICE,
    }


def recall_json(report: CodeReport) -> dict[str, object]:
    return anchor_json(report) | {"sessions": list(map(_session_json, report.sessions))}


def knowledge_json(knowledge: AttachedKnowledge) -> dict[str, object]:
    target = knowledge.target
    return {
        "id": target.id,
        "type": target.type,
        "summary": target.summary,
        "path": target.path,
        "remarks": target.remarks,
        "author": target.author,
        "state": knowledge.state,
        "attached_at": rfc3339(knowledge.attached_at),
        "anchor": _located_json(knowledge.located.symbol, knowledge.located),
    }


def _heading(report: CodeReport) -> list[str]:
    symbol = report.symbol
    located = report.anchor
    name = "the repository" if symbol.kind == "repository" else f"{symbol.kind} {symbol.label}"
    if not located:
        return [f"{name}: {report.state}.", *report.notices]
    seen = "" if located.match.symbol else "last seen as "
    lines = [f"{located.anchor.id}, {seen}{name}: {report.state}."]
    if formerly := located.formerly[:3]:
        lines.append(f"Also seen as {', '.join(each.address for each in formerly)}.")
    if candidates := located.match.candidates:
        lines.append(f"It may now be {' or '.join(each.label for each in candidates)}.")
        lines.append(f"To settle it, anchor the right one as the same as {located.anchor.id}.")
    return lines + report.notices


def _located_json(symbol: Symbol, located: LocatedAnchor | None) -> dict[str, object]:
    return {
        "id": located.anchor.id if located else None,
        **symbol.to_json(),
        "formerly": [each.to_json() for each in located.formerly] if located else [],
        "candidates": [each.to_json() for each in located.match.candidates] if located else [],
    }


def _session_line(change: SessionChange) -> str:
    request = "(no request is recorded)" if change.request is None else one_line(change.request)
    if len(request) > REQUEST_CHARS:
        request = request[:REQUEST_CHARS] + "…"
    return f"- {change.ref} {change.agent} {local_time(change.at)}: {request}"


def _session_json(change: SessionChange) -> dict[str, object]:
    return {
        "session": change.session,
        "agent": change.agent,
        "ref": change.ref,
        "at": rfc3339(change.at),
        "request": change.request,
        "changed": "it" if change.changed_symbol else "its file",
    }
