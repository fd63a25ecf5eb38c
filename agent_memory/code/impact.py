"""What surrounds some code, and what a change to it reaches, as codegraph sees it."""

from collections.abc import Sequence
from typing import NamedTuple

from agent_memory.code import tables
from agent_memory.code.codegraph.graph import Codegraph
from agent_memory.code.codegraph.results import Neighbours, Node, Problem, Target, UnavailableError
from agent_memory.code.knowledge import Known, knowledge_on, touching
from agent_memory.code.languages import grammar_of
from agent_memory.code.model import Located, Symbol
from agent_memory.code.service import Anchors
from agent_memory.code.targets import names_a_task, target_id
from agent_memory.core.errors import UserError

MAX_NEIGHBOURS = 20

_ONLY_A_GAP = ("stale_index", "not_indexed")  # which leaves the other answers worth having


class Expansion(NamedTuple):
    symbol: Symbol
    callers: Neighbours
    callees: Neighbours
    stale: Problem | None


class Affected(NamedTuple):
    changed: list[Symbol]
    knowledge: list[Known]  # on what is changed, and on what that reaches
    reached: list[Node]
    tests: list[str]
    not_covered: list[str]  # what codegraph does not have, or was not asked about
    stale: Problem | None = None
    unavailable: Problem | None = None  # with which `reached` and `tests` say nothing


def expand(anchors: Anchors, ref: str) -> Expansion:
    symbol = anchors.symbol(ref)
    targets, graph = _targets(anchors, symbol) if symbol.name else [], _graph(anchors)
    if not targets:
        raise UserError(f"`expand` takes a named symbol. For this {symbol.kind}, use `affected`.")
    halves = []
    for ask in (graph.callers, graph.callees):
        try:
            halves.append(ask(targets[0], MAX_NEIGHBOURS))
        except UnavailableError as error:
            if error.problem.reason != "stale_index":
                raise
            halves.append(Neighbours([], 0, error.problem))
    callers, callees = halves
    if (stale := callers.stale or callees.stale) and not (callers.nodes or callees.nodes):
        raise UnavailableError(stale)
    return Expansion(symbol, callers, callees, stale)


def affected(anchors: Anchors, ref: str | None) -> Affected:
    """By a change to some code, by a task, or else by all that is not committed."""
    lost: list[Located] = []
    if ref and names_a_task(ref):
        changed, lost = _of_task(anchors, ref)
    elif ref and (symbol := anchors.symbol(ref)).kind != "repository":
        changed = [symbol]
    else:
        changed, lost = _uncommitted(anchors)
    found = _ask(anchors, changed)
    hit = [symbol for node in found.reached for symbol in _symbols_at(anchors, node)]
    knowledge = knowledge_on(anchors, touching(anchors, changed + hit) + lost)
    return found._replace(knowledge=knowledge)


def _ask(anchors: Anchors, changed: list[Symbol]) -> Affected:
    graph, found = _graph(anchors), Affected(changed, [], [], [], [])
    targets = [target for symbol in changed for target in _targets(anchors, symbol)]
    paths, problem = list(dict.fromkeys(symbol.path for symbol in changed)), None
    left_out, unknown_paths = targets, paths
    try:
        impact = graph.impact(targets)
        found, left_out = (
            found._replace(reached=impact.nodes),
            impact.not_indexed + impact.not_asked,
        )
    except UnavailableError as error:
        if (problem := error.problem).reason not in _ONLY_A_GAP:
            return found._replace(unavailable=problem)
    try:
        tests = graph.affected_tests(paths)
        found, unknown_paths = found._replace(tests=tests.paths), tests.not_indexed
    except UnavailableError as error:
        if (problem := error.problem).reason not in _ONLY_A_GAP:
            return found._replace(unavailable=problem)
    if problem and not (found.reached or found.tests):
        return found._replace(unavailable=problem)
    gaps = [f"{each.path}:{each.name}" for each in left_out] + unknown_paths
    return found._replace(not_covered=gaps, stale=graph.problem)


def _of_task(anchors: Anchors, task: str) -> tuple[list[Symbol], list[Located]]:
    id = target_id(anchors.store, anchors.caller, task)
    with anchors.store.knowledge.reading() as sql:
        attached = [each for each in tables.anchors_of(sql, id) if each.project == anchors.project]
    located = anchors.follow(attached)
    if not (found := [each.symbol for each in located if each.match.symbol]):
        problem = "can be found in this checkout" if located else "is attached yet"
        raise UserError(f"No code of {id} {problem}. Attach some with `anchor`.", "not_found")
    return found, [each for each in located if not each.match.symbol]


def _uncommitted(anchors: Anchors) -> tuple[list[Symbol], list[Located]]:
    """The innermost symbols that were edited, added or removed, and the anchors left behind."""
    checkout, changed = anchors.checkout, list[Symbol]()
    before, after = checkout.uncommitted
    for path in sorted(before.keys() | after.keys()):
        old, new = (checkout.symbols({path: t[path]}) if path in t else [] for t in (before, after))
        if not old:
            changed += new[:1]  # the whole file
            continue
        same = {(s.place, s.digest) for s in old} & {(s.place, s.digest) for s in new}
        kept = {symbol.place for symbol in new}
        differing = [symbol for symbol in new if (symbol.place, symbol.digest) not in same]
        removed = [_without_lines(symbol) for symbol in old if symbol.place not in kept]
        # A file is left if what changed is outside its symbols, as an import is.
        changed += [s if s.name else _without_lines(s) for s in _innermost(differing + removed)]
    lost = [each for each in anchors.near(list(before)) if not each.match.symbol]
    places = {symbol.place for symbol in changed}
    return changed, [each for each in lost if each.symbol.place in places]


def _innermost(symbols: Sequence[Symbol]) -> list[Symbol]:
    """Of one file. A function counts as a whole, whatever is defined in it."""
    functions = {symbol.name for symbol in symbols if symbol.kind == "function"}
    owners = {symbol.owner for symbol in symbols if symbol.name} - functions
    return [s for s in symbols if s.name not in owners and s.owner not in functions]


def _targets(anchors: Anchors, symbol: Symbol) -> list[Target]:
    """A file stands for what it defines, and a route for its handler."""
    found = [symbol]
    if symbol.kind in ("file", "route", "repository"):
        inside = anchors.checkout.outline(symbol.path).symbols
        found = [s for s in inside if s.kind not in ("file", "route") and s.overlaps(symbol)]
        if symbol.kind == "route":
            found = [each for each in found if each.digest == symbol.digest]
        else:
            found = [each for each in found if not each.owner]
    return [Target(each.path, each.name) for each in found]


def _symbols_at(anchors: Anchors, node: Node) -> list[Symbol]:
    """By name first, since the index may have the lines of an earlier version."""
    symbols = anchors.checkout.outline(node.path).symbols
    if not grammar_of(node.path):
        return symbols
    namesakes = [symbol for symbol in symbols if symbol.name and symbol.short_name == node.name]
    if namesakes:
        return [min(namesakes, key=lambda symbol: abs(symbol.line - node.line))]
    # It only imports what changed, so what it defines is not hit.
    return list(map(_without_lines, symbols[:1]))


def is_removed(changed: Symbol) -> bool:
    return bool(changed.name) and changed == _without_lines(changed)


def _without_lines(symbol: Symbol) -> Symbol:
    """So that it touches its file, and nothing that is in it now."""
    return symbol._replace(first_line=0, last_line=0)


def _graph(anchors: Anchors) -> Codegraph:
    return Codegraph(anchors.store.config.code, anchors.checkout.root)
