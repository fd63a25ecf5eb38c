"""Renders the answers of `code expand` and `code affected`, as text and as JSON."""

from collections.abc import Sequence
from dataclasses import asdict

from agent_memory.code.codegraph.results import Neighbours, Node, Problem, UnavailableError
from agent_memory.code.impact import Affected, Expansion, is_removed
from agent_memory.code.render import as_text, knowledge_json, knowledge_lines
from agent_memory.core.errors import UserError
from pipeline.refs import QUOTATION_NOTICE

MAX_LISTED = 50


def expansion_text(found: Expansion) -> str:
    lines = [f"{found.symbol.kind} {found.symbol.label}", *_stale_lines(found.stale)]
    for heading, neighbours in (("Callers", found.callers), ("Callees", found.callees)):
        lines += _list_lines(heading, list(map(_node_text, neighbours.nodes)), neighbours.total)
    return as_text(lines)


def expansion_json(found: Expansion) -> dict[str, object]:
    return {
        "symbol": found.symbol.to_json(),
        **_neighbours_json("callers", found.callers),
        **_neighbours_json("callees", found.callees),
        "stale": found.stale and asdict(found.stale),
    }


def affected_text(found: Affected) -> str:
    _require_graph(found)
    lines = [*_stale_lines(found.stale), *_change_lines(found)]
    lines += _list_lines("Reaches", list(map(_node_text, found.reached))) + _list_lines(
        "Tests", found.tests
    )
    if found.not_covered:
        lines += _list_lines("Not covered by this answer", found.not_covered)
    return as_text(lines, _knowledge_section(found))


def affected_json(found: Affected) -> dict[str, object]:
    _require_graph(found)
    return _change_json(found) | {
        "affected": list(map(asdict, found.reached)),
        "tests": found.tests,
        "not_covered": found.not_covered,
        "stale": found.stale and asdict(found.stale),
    }


def _require_graph(found: Affected) -> None:
    """Raise UserError if codegraph gave no answer. The error has all else that is known."""
    if found.unavailable:
        error = UnavailableError(found.unavailable)
        rest = as_text(_change_lines(found), _knowledge_section(found))
        message = f"{error}\nSo what this change reaches is not known.\n{rest}"
        raise UserError(message, error.code, **error.details, **_change_json(found))


def _change_json(found: Affected) -> dict[str, object]:
    return {
        "changed": [each.to_json() | {"is_removed": is_removed(each)} for each in found.changed],
        "knowledge": list(map(knowledge_json, found.knowledge)),
        "about": QUOTATION_NOTICE,
    }


def _neighbours_json(name: str, neighbours: Neighbours) -> dict[str, object]:
    return {name: list(map(asdict, neighbours.nodes)), f"{name}_total": neighbours.total}


def _change_lines(found: Affected) -> list[str]:
    labels = [
        f"{each.label}, removed" if is_removed(each) else each.label for each in found.changed
    ]
    return _list_lines("Changes", labels)


def _knowledge_section(found: Affected) -> list[str]:
    return ["Knowledge:", *knowledge_lines(found.knowledge)] if found.knowledge else []


def _stale_lines(problem: Problem | None) -> list[str]:
    return [f"This may be incomplete: {problem}"] if problem else []


def _list_lines(heading: str, items: Sequence[str], total: int = 0) -> list[str]:
    """Return a heading and its items. `total` is their number before any earlier limit."""
    shown = items[:MAX_LISTED]
    lines = [f"{heading}:" if items else f"{heading}: none", *(f"- {item}" for item in shown)]
    more = (total or len(items)) - len(shown)
    if more > 0:
        lines.append(f"And {more:,} more.")
    return lines


def _node_text(node: Node) -> str:
    place = node.path if node.kind == "file" else f"{node.name} ({node.path}:{node.line})"
    remark = ", a guess by name" if node.is_guess else ""
    return f"{node.kind} {place}{remark}"
