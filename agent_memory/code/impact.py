"""Asks codegraph for a symbol's callers and callees, and for what a change reaches."""

from collections.abc import Sequence
from typing import NamedTuple

from agent_memory.code import tables
from agent_memory.code.codegraph.graph import Codegraph
from agent_memory.code.codegraph.results import Neighbours, Node, Problem, Target, UnavailableError
from agent_memory.code.knowledge import AttachedKnowledge, knowledge_on, overlapping_anchors
from agent_memory.code.languages import grammar_of
from agent_memory.code.model import REPOSITORY, LocatedAnchor, Symbol
from agent_memory.code.service import Anchors
from agent_memory.code.targets import is_task_id, resolve_target
from agent_memory.core.errors import UserError

MAX_NEIGHBOURS = 20

_PARTIAL_FAILURES = ("stale_index", "not_indexed")  # the other answers are still worth having


class Expansion(NamedTuple):
    """The answer of `code expand`."""

    symbol: Symbol
    callers: Neighbours
    callees: Neighbours
    stale: Problem | None


class Affected(NamedTuple):
    """The answer of `code affected`."""

    changed: list[Symbol]
    knowledge: list[AttachedKnowledge]  # on what is changed, and on what that reaches
    reached: list[Node]
    tests: list[str]
    not_covered: list[str]  # what codegraph does not have, or was not asked about
    stale: Problem | None = None
    unavailable: Problem | None = None  # if set, `reached` and `tests` mean nothing


def expand(anchors: Anchors, ref: str) -> Expansion:
    """Return the callers and callees of the symbol that a ref names."""
    symbol = anchors.symbol(ref)
    targets = _graph_targets(anchors, symbol) if symbol.name else []
    graph = _graph(anchors)
    if not targets:
        raise UserError(f"`expand` takes a named symbol. For this {symbol.kind}, use `affected`.")
    answers = []
    for ask in (graph.callers, graph.callees):
        try:
            answers.append(ask(targets[0], MAX_NEIGHBOURS))
        except UnavailableError as error:
            if error.problem.reason != "stale_index":
                raise
            answers.append(Neighbours(nodes=[], total=0, stale=error.problem))
    callers, callees = answers
    stale = callers.stale or callees.stale
    if stale and not (callers.nodes or callees.nodes):
        raise UnavailableError(stale)
    return Expansion(symbol, callers, callees, stale)


def affected(anchors: Anchors, ref: str | None) -> Affected:
    """Return what is reached by a change to some code, to a task's code, or else to the disk."""
    if ref and is_task_id(ref):
        changed, lost = _task_changes(anchors, ref)
    else:
        symbol = anchors.symbol(ref) if ref else REPOSITORY
        if symbol.kind == "repository":
            changed, lost = _uncommitted_changes(anchors)
        else:
            changed, lost = [symbol], []
    found = _ask_codegraph(anchors, changed)
    hit = [symbol for node in found.reached for symbol in _symbols_at(anchors, node)]
    knowledge = knowledge_on(anchors, overlapping_anchors(anchors, changed + hit) + lost)
    return found._replace(knowledge=knowledge)


def _ask_codegraph(anchors: Anchors, changed: list[Symbol]) -> Affected:
    """Return the code and the tests that these symbols reach, without any knowledge."""
    graph = _graph(anchors)
    found = Affected(changed=changed, knowledge=[], reached=[], tests=[], not_covered=[])
    targets = [target for symbol in changed for target in _graph_targets(anchors, symbol)]
    paths = list(dict.fromkeys(symbol.path for symbol in changed))
    problem = None
    try:
        impact = graph.impact(targets)
        found = found._replace(reached=impact.nodes)
        uncovered_targets = impact.not_indexed + impact.not_asked
    except UnavailableError as error:
        problem = error.problem
        if problem.reason not in _PARTIAL_FAILURES:
            return found._replace(unavailable=problem)
        uncovered_targets = targets
    try:
        tests = graph.affected_tests(paths)
        found = found._replace(tests=tests.paths)
        uncovered_paths = tests.not_indexed
    except UnavailableError as error:
        problem = error.problem
        if problem.reason not in _PARTIAL_FAILURES:
            return found._replace(unavailable=problem)
        uncovered_paths = paths
    if problem and not (found.reached or found.tests):
        return found._replace(unavailable=problem)
    not_covered = [f"{each.path}:{each.name}" for each in uncovered_targets] + uncovered_paths
    return found._replace(not_covered=not_covered, stale=graph.problem)


def _task_changes(anchors: Anchors, task: str) -> tuple[list[Symbol], list[LocatedAnchor]]:
    """Return the code that a task is attached to, and its anchors that cannot be found."""
    id = resolve_target(anchors.store, anchors.caller, task)
    with anchors.store.knowledge.reading() as sql:
        attached = [each for each in tables.anchors_of(sql, id) if each.project == anchors.project]
    located = anchors.follow(attached)
    found = [each.symbol for each in located if each.match.symbol]
    if not found:
        problem = "can be found in this checkout" if located else "is attached yet"
        raise UserError(f"No code of {id} {problem}. Attach some with `anchor`.", "not_found")
    return found, [each for each in located if not each.match.symbol]


def _uncommitted_changes(anchors: Anchors) -> tuple[list[Symbol], list[LocatedAnchor]]:
    """Return the innermost symbols that were edited, added or removed, and their lost anchors."""
    checkout = anchors.checkout
    before, after = checkout.uncommitted
    changed: list[Symbol] = []
    for path in sorted(before.keys() | after.keys()):
        old = checkout.symbols_in_version(path, before.get(path))
        new = checkout.symbols_in_version(path, after.get(path))
        if not old or checkout.outline(path).is_undecodable:
            # A file that is new, or whose symbols cannot be compared, counts as a whole.
            changed += [symbol for symbol in old + new if symbol.kind == "file"]
            continue
        old_versions = {(symbol.place, symbol.digest) for symbol in old}
        new_places = {symbol.place for symbol in new}
        differing = [symbol for symbol in new if (symbol.place, symbol.digest) not in old_versions]
        removed = [_without_lines(symbol) for symbol in old if symbol.place not in new_places]
        # The file itself is innermost if what changed is outside its symbols, as an import is.
        innermost = _innermost(differing + removed)
        changed += [symbol if symbol.name else _without_lines(symbol) for symbol in innermost]
    places = {symbol.place for symbol in changed}
    lost = [
        each
        for each in anchors.in_files(list(before))
        if not each.match.symbol and (each.symbol.place in places or each.match.unreadable_path)
    ]
    return changed, lost


def _innermost(symbols: Sequence[Symbol]) -> list[Symbol]:
    """Return the symbols of one file that hold none of the others.

    A function counts as a whole, whatever is defined in it.
    """
    functions = {symbol.name for symbol in symbols if symbol.kind == "function"}
    owners = {symbol.owner for symbol in symbols if symbol.name} - functions
    return [each for each in symbols if each.name not in owners and each.owner not in functions]


def _graph_targets(anchors: Anchors, symbol: Symbol) -> list[Target]:
    """Return what to ask codegraph about: for a file its definitions, for a route its handler."""
    found = [symbol]
    if symbol.kind in ("file", "route", "repository"):
        inside = anchors.checkout.outline(symbol.path).symbols
        found = [
            each for each in inside if each.kind not in ("file", "route") and each.overlaps(symbol)
        ]
        if symbol.kind == "route":
            found = [each for each in found if each.digest == symbol.digest]
        else:
            found = [each for each in found if not each.owner]
    return [Target(each.path, each.name) for each in found]


def _symbols_at(anchors: Anchors, node: Node) -> list[Symbol]:
    """Return our symbols for a node, by name first, since the index may have outdated lines."""
    symbols = anchors.checkout.outline(node.path).symbols
    if not grammar_of(node.path):
        return symbols
    namesakes = [symbol for symbol in symbols if symbol.name and symbol.short_name == node.name]
    if namesakes:
        return [min(namesakes, key=lambda symbol: abs(symbol.line - node.line))]
    # It only imports what changed, so what it defines is not hit.
    return list(map(_without_lines, symbols[:1]))


def is_removed(changed: Symbol) -> bool:
    """Return whether a symbol in `Affected.changed` was removed by the change."""
    return bool(changed.name) and changed == _without_lines(changed)


def _without_lines(symbol: Symbol) -> Symbol:
    """Return a copy that overlaps nothing in its file, but still selects the file's anchor."""
    return symbol._replace(first_line=0, last_line=0)


def _graph(anchors: Anchors) -> Codegraph:
    return Codegraph(anchors.store.config.code, anchors.checkout.root)
