"""Lists a release's definitions with Python's and TypeScript's parsers, which anchors don't use."""

import ast
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from benchmarks.anchors.releases import fetch, output_of

TYPESCRIPT = "5.6.3"
_SCRIPT = Path(__file__).with_suffix(".js")

Row = tuple[str, str, list[str], int, int]  # path, name, parameters, first and last line


class Place(NamedTuple):
    """A definition's file and qualified name."""

    path: str
    name: str  # as in `Client.send`

    def __str__(self) -> str:
        return f"{self.path}:{self.name}"

    @property
    def short_name(self) -> str:
        return self.name.rpartition(".")[2]


@dataclass
class Definition:
    """A definition's parameters and text. Overloads, or a getter and setter, count as one."""

    parameters: list[list[str]] = field(default_factory=list)
    lines: list[range] = field(default_factory=list)
    text: list[bytes] = field(default_factory=list)


Definitions = dict[Place, Definition]


def definitions_in(root: Path, paths: list[str], work: Path) -> Definitions:
    """Return the classes, functions and methods in these files, but nothing inside a function."""
    rows: list[Row] = []
    for path in paths:
        if path.endswith(".py"):
            rows += _python_definitions(ast.parse((root / path).read_bytes()), path, "")
    if scripts := [path for path in paths if not path.endswith(".py")]:
        parser = fetch("npm", "typescript", TYPESCRIPT, work)
        rows += json.loads(output_of("node", _SCRIPT, parser, cwd=root, stdin=json.dumps(scripts)))
    found: Definitions = {}
    lines = {path: (root / path).read_bytes().splitlines() for path in paths}
    for path, name, parameters, first, last in rows:
        definition = found.setdefault(Place(path, name), Definition())
        definition.parameters.append(parameters)
        definition.lines.append(range(first, last + 1))
        definition.text += lines[path][first - 1 : last]
    return found


def _python_definitions(parent: ast.AST, path: str, owner: str) -> Iterator[Row]:
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.ClassDef):
            yield path, owner + node.name, [], node.lineno, node.end_lineno or node.lineno
            yield from _python_definitions(node, path, f"{owner}{node.name}.")
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            names = [each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)]
            yield path, owner + node.name, names, node.lineno, node.end_lineno or node.lineno
        else:
            yield from _python_definitions(node, path, owner)
