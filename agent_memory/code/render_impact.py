"""The answers of `expand` and `affected`, as text and as JSON."""

from collections.abc import Sequence
from dataclasses import asdict

from agent_memory.code.codegraph.results import Neighbours, Node, Problem, UnavailableError
from agent_memory.code.impact import Affected, Expansion, is_removed
from agent_memory.code.render import as_text, knowledge_lines, known_json
from agent_memory.core.errors import UserError
from pipeline.refs import QUOTATION_NOTICE

SHOWN = 50


def expansion_text(found: Expansion) -> str:
    lines = [f"{found.symbol.kind} {found.symbol.label}", *_stale(found.stale)]
    for heading, neighbours in (("Callers", found.callers), ("Callees", found.callees)):
        lines += _listed(heading, list(map(_node, neighbours.nodes)), neighbours.total)
    return as_text(lines)


def expansion_json(found: Expansion) -> dict[str, object]:
    return {
        "symbol": found.symbol.json(),
        **_neighbours_json("callers", found.callers),
        **_neighbours_json("callees", found.callees),
        "stale": found.stale and asdict(found.stale),
    }


def affected_text(found: Affected) -> str:
    _require_graph(found)
    lines = [*_stale(found.stale), *_changes(found)]
    lines += _listed("Reaches", list(map(_node, found.reached))) + _listed("Tests", found.tests)
    if found.not_covered:
        lines += _listed("Not covered by this answer", found.not_covered)
    return as_text(lines, _knowledge(found))


def affected_json(found: Affected) -> dict[str, object]:
    _require_graph(found)
    return _own_json(found) | {
        "affected": list(map(asdict, found.reached)),
        "tests": found.tests,
        "not_covered": found.not_covered,
        "stale": found.stale and asdict(found.stale),
    }


def _require_graph(found: Affected) -> None:
    """Without it the answer is an error, which still has all that is known of the change."""
    if found.unavailable:
        error = UnavailableError(found.unavailable)
        rest = as_text(_changes(found), _knowledge(found))
        message = f"{error}\nSo what this change reaches is not known.\n{rest}"
        raise UserError(message, error.code, **error.details, **_own_json(found))


def _own_json(found: Affected) -> dict[str, object]:
    return {
        "changed": [each.json() | {"is_removed": is_removed(each)} for each in found.changed],
        "knowledge": list(map(known_json, found.knowledge)),
        "about": QUOTATION_NOTICE,
    }


def _neighbours_json(name: str, neighbours: Neighbours) -> dict[str, object]:
    return {name: list(map(asdict, neighbours.nodes)), f"{name}_total": neighbours.total}


def _changes(found: Affected) -> list[str]:
    return _listed("Changes", [s.label + ", removed" * is_removed(s) for s in found.changed])


def _knowledge(found: Affected) -> list[str]:
    return ["Knowledge:", *knowledge_lines(found.knowledge)] if found.knowledge else []


def _stale(problem: Problem | None) -> list[str]:
    return [f"This may be incomplete: {problem}"] if problem else []


def _listed(heading: str, items: Sequence[str], total: int = 0) -> list[str]:
    more = (total or len(items)) - len(shown := items[:SHOWN])
    lines = [f"{heading}:{' none' * (not items)}", *(f"- {item}" for item in shown)]
    return lines + [f"And {more:,} more."] * (more > 0)


def _node(node: Node) -> str:
    place = node.path if node.kind == "file" else f"{node.name} ({node.path}:{node.line})"
    return f"{node.kind} {place}{', a guess by name' * node.is_guess}"
