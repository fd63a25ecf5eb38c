"""Reads codegraph's replies to `callers`, `callees` and `impact`: an entry per definition."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from agent_memory.code.codegraph.results import Node, Target

Json = dict[str, Any]

_SEPARATOR = re.compile(r"::|\.")
_MIN_CONFIDENCE = 0.8  # codegraph gives 0.7 or less to a link that it made by name alone
_DEFINING = r"^(?:(?:export|pub|async) )*(?:def|class|function|func|fn) {}\b"


class Dependent(NamedTuple):
    """A node that a change reaches, and how many links away it is."""

    distance: int
    node: Node


def short_name(target: Target) -> str:
    """Return the target's name without its owners', which is all that codegraph searches by."""
    return _SEPARATOR.split(target.name)[-1]


def entry_for(target: Target, entries: list[Json]) -> Json | None:
    """Return the one entry that is the target's definition, or None.

    codegraph's own filter takes any path with the same ending, and gives every entry if none has
    it.
    """
    wanted = _SEPARATOR.split(target.name)
    partial_matches = []
    for entry in entries:
        definition = entry["definition"]
        names = _SEPARATOR.split(definition["qualifiedName"])
        if definition["filePath"] == target.path and definition["kind"] != "import":
            if names == wanted:
                return entry
            # codegraph puts a Java package in front, and leaves out some enclosing scopes.
            if names[-len(wanted) :] == wanted[-len(names) :]:
                partial_matches.append(entry)
    return partial_matches[0] if len(partial_matches) == 1 else None


def neighbours(entry: Json, direction: str, checkout: str) -> Iterator[Node]:
    """Yield an entry's callers or callees, as `direction` says."""
    paths = dict.fromkeys(entry["roots"], entry["definition"]["filePath"])
    paths |= {found["id"]: found["filePath"] for found in entry[direction]}
    end = "source" if direction == "callers" else "target"
    sure = {edge[end] for edge in entry["edges"] if _is_sure(edge, paths, checkout)}
    for found in entry[direction]:
        yield _node(found, is_guess=found["id"] not in sure)


def misattributed_callers(entry: Json, entries: list[Json], checkout: str) -> Iterator[Node]:
    """Yield the callers in a symbol's own file that codegraph linked to a namesake elsewhere."""
    path = entry["definition"]["filePath"]
    name = entry["definition"]["qualifiedName"]
    for other in entries:
        if other is not entry and other["definition"]["qualifiedName"] == name:
            other_callers = [each for each in other["callers"] if each["filePath"] == path]
            for node in neighbours(other | {"callers": other_callers}, "callers", checkout):
                if node.is_guess and node.kind != "file":
                    yield node


def dependents(entry: Json, checkout: str) -> Iterator[Dependent]:
    """Yield each node that depends on an entry, with its distance.

    A node that is reached only through a guess is a guess too.
    """
    found = {each["id"]: each for each in entry["affected"]}
    paths = {id: each["filePath"] for id, each in found.items()}
    edges = entry["edges"]
    sure_edges = [edge for edge in edges if _is_sure(edge, paths, checkout)]
    distances = _distances(entry["roots"], edges)
    sure = _distances(entry["roots"], sure_edges)
    for id, each in found.items():
        if id not in entry["roots"]:
            yield Dependent(distances.get(id, len(found)), _node(each, is_guess=id not in sure))


def roots(entry: Json) -> Iterator[Node]:
    """Yield the nodes of the definition that an `impact` entry is about."""
    return (_node(each) for each in entry["affected"] if each["id"] in entry["roots"])


def deduplicate(nodes: list[Node]) -> list[Node]:
    """Remove repeated nodes, keeping the order. A node is a guess only if every copy was."""
    sure = {node for node in nodes if not node.is_guess}
    places = dict.fromkeys(replace(node, is_guess=False) for node in nodes)
    return [replace(place, is_guess=place not in sure) for place in places]


def _distances(start: list[str], edges: list[Json]) -> dict[str, int]:
    # A change reaches the members of a class, and whatever uses the thing changed.
    steps = [
        (edge["source"], edge["target"])
        if edge["kind"] == "contains"
        else (edge["target"], edge["source"])
        for edge in edges
    ]
    distances = dict.fromkeys(start, 0)
    distance = 0
    while reached := {to for source, to in steps if source in distances and to not in distances}:
        distance += 1
        distances |= dict.fromkeys(reached, distance)
    return distances


def _is_sure(edge: Json, paths: dict[str, str], checkout: str) -> bool:
    """Return whether a link can be trusted, and is not a guess by name."""
    source, target = paths.get(edge["source"]), paths.get(edge["target"])
    if not (source and target):
        return False
    if source == target:
        return True
    metadata = edge.get("metadata") or {}
    # codegraph trusts an import even where the file goes on to define that name itself.
    is_shadowed = "refName" in metadata and _defines(Path(checkout, source), metadata["refName"])
    return metadata.get("confidence", 1) >= _MIN_CONFIDENCE and not is_shadowed


def _defines(file: Path, name: str) -> bool:
    try:
        text = file.read_text("utf-8-sig", errors="replace")
    except OSError:  # deleted since it was indexed
        return False
    return bool(re.search(_DEFINING.format(re.escape(name)), text, re.MULTILINE))


def _node(found: Json, is_guess: bool = False) -> Node:
    """Convert one of codegraph's nodes. Its id is dropped, as it changes whenever lines shift."""
    return Node(
        path=found["filePath"],
        line=found["startLine"],
        name=found["name"],
        kind=found["kind"],
        is_guess=is_guess,
    )
