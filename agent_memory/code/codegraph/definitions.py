"""Reading the replies to `callers`, `callees` and `impact`, which hold an entry per definition."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from agent_memory.code.codegraph.results import Node, Target

Json = dict[str, Any]

_SEPARATOR = re.compile(r"::|\.")
_SURE = 0.8  # codegraph gives 0.7 or less to a link that it made by name alone
_DEFINING = r"^(?:(?:export|pub|async) )*(?:def|class|function|func|fn) {}\b"


def own_name(target: Target) -> str:
    return _SEPARATOR.split(target.name)[-1]


def entry_for(target: Target, entries: list[Json]) -> Json | None:
    """codegraph's own filter takes any path with the same ending, and gives all if none has it."""
    wanted = _SEPARATOR.split(target.name)
    fitting = []
    for entry in entries:
        definition = entry["definition"]
        names = _SEPARATOR.split(definition["qualifiedName"])
        if definition["filePath"] == target.path and definition["kind"] != "import":
            if names == wanted:
                return entry
            # It puts a Java package in front, and leaves out some enclosing scopes.
            if names[-len(wanted) :] == wanted[-len(names) :]:
                fitting.append(entry)
    return fitting[0] if len(fitting) == 1 else None


def neighbours(entry: Json, direction: str, checkout: str) -> Iterator[Node]:
    paths = dict.fromkeys(entry["roots"], entry["definition"]["filePath"])
    paths |= {found["id"]: found["filePath"] for found in entry[direction]}
    end = "source" if direction == "callers" else "target"
    sure = {edge[end] for edge in entry["edges"] if _is_sure(edge, paths, checkout)}
    for found in entry[direction]:
        yield _node(found, is_guess=found["id"] not in sure)


def strayed_callers(entry: Json, entries: list[Json], checkout: str) -> Iterator[Node]:
    """Calls in a symbol's own file that codegraph has linked to a namesake elsewhere."""
    path, name = entry["definition"]["filePath"], entry["definition"]["qualifiedName"]
    for other in entries:
        if other is not entry and other["definition"]["qualifiedName"] == name:
            other_callers = [each for each in other["callers"] if each["filePath"] == path]
            for node in neighbours(other | {"callers": other_callers}, "callers", checkout):
                if node.is_guess and node.kind != "file":
                    yield node


def dependents(entry: Json, checkout: str) -> Iterator[tuple[int, Node]]:
    """Each with its distance. One that is reached only through a guess is a guess too."""
    found = {each["id"]: each for each in entry["affected"]}
    paths = {id: each["filePath"] for id, each in found.items()}
    edges = entry["edges"]
    sure_edges = [edge for edge in edges if _is_sure(edge, paths, checkout)]
    distances, sure = _distances(entry["roots"], edges), _distances(entry["roots"], sure_edges)
    for id, each in found.items():
        if id not in entry["roots"]:
            yield distances.get(id, len(found)), _node(each, is_guess=id not in sure)


def roots(entry: Json) -> Iterator[Node]:
    return (_node(each) for each in entry["affected"] if each["id"] in entry["roots"])


def distinct(nodes: list[Node]) -> list[Node]:
    """In order. A node that is sure once is sure."""
    sure = {node for node in nodes if not node.is_guess}
    places = dict.fromkeys(replace(node, is_guess=False) for node in nodes)
    return [replace(place, is_guess=place not in sure) for place in places]


def _distances(start: list[str], edges: list[Json]) -> dict[str, int]:
    # A change reaches the members of a class, and whatever uses the thing changed.
    steps = [
        (e["source"], e["target"]) if e["kind"] == "contains" else (e["target"], e["source"])
        for e in edges
    ]
    distances, distance = dict.fromkeys(start, 0), 0
    while reached := {to for source, to in steps if source in distances and to not in distances}:
        distance += 1
        distances |= dict.fromkeys(reached, distance)
    return distances


def _is_sure(edge: Json, paths: dict[str, str], checkout: str) -> bool:
    source, target = paths.get(edge["source"]), paths.get(edge["target"])
    if not (source and target):
        return False
    if source == target:
        return True
    said = edge.get("metadata") or {}
    # It trusts an import even where the file goes on to define that name itself.
    is_shadowed = "refName" in said and _defines(Path(checkout, source), said["refName"])
    return said.get("confidence", 1) >= _SURE and not is_shadowed


def _defines(file: Path, name: str) -> bool:
    try:
        text = file.read_text("utf-8-sig", errors="replace")
    except OSError:  # deleted since it was indexed
        return False
    return bool(re.search(_DEFINING.format(re.escape(name)), text, re.MULTILINE))


def _node(found: Json, is_guess: bool = False) -> Node:
    """Without its id, which changes whenever lines shift."""
    return Node(found["filePath"], found["startLine"], found["name"], found["kind"], is_guess)
