"""Reads the changes that a short Python script spells out, as one given to `python -` does."""

import ast
import warnings
from collections.abc import Iterator

from sources.changes.patches import TextChange


def python_changes(script: str) -> Iterator[TextChange]:
    """Yield, for each file that the script writes, the replacements that it made on the way."""
    if "write" not in script:
        return
    values: dict[str, str] = {}  # of the variables that hold a string or a path
    texts: list[tuple[str, str]] = []

    def value_of(node: ast.expr) -> str:
        match node:
            case ast.Constant(value=str(text)):
                return text
            case ast.Name(id=name):
                return values.get(name, "")
            case ast.Call(func=ast.Name(id="Path") | ast.Attribute(attr="Path"), args=[path]):
                return value_of(path)
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                return value_of(left) + value_of(right)
        return ""

    path = ""
    for node in _in_order(script):
        match node:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                values[name] = value_of(value)
            case ast.Call(func=ast.Attribute(attr="replace"), args=[old, new, *_]):
                texts.append((value_of(old), value_of(new)))
            case ast.Call(func=ast.Name(id="open"), args=[file, mode, *_]):
                path = value_of(file) if value_of(mode).startswith(("w", "a")) else path
            case ast.Call(
                func=ast.Attribute(attr="write" | "write_text") as method, args=[text, *_]
            ):
                path = value_of(method.value) if method.attr == "write_text" else path
                if path:
                    pairs = texts or [("", value_of(text))]
                    yield from (TextChange(path, old, new) for old, new in pairs)
                    texts = []


def _in_order(script: str) -> list[ast.AST]:
    """Return a script's calls and assignments in the order in which they end."""
    try:
        with warnings.catch_warnings(action="ignore"):  # about the script's own escapes
            tree = ast.parse(script)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
    nodes = [node for node in ast.walk(tree) if isinstance(node, ast.Call | ast.Assign)]
    return [*sorted(nodes, key=lambda node: (node.end_lineno, node.end_col_offset))]
