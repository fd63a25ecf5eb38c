"""Finds the code that a ref names: a symbol, `path:symbol`, `path:line`, a route, a file or `.`."""

import os
import re
from collections.abc import Iterable, Sequence

from agent_memory.code import languages
from agent_memory.code.checkout import Checkout
from agent_memory.code.model import REPOSITORY, Symbol
from agent_memory.code.routes import METHODS, pattern_of
from agent_memory.core.errors import UserError
from agent_memory.core.text import one_line

CANDIDATES_SHOWN = 20

_ROUTE = re.compile(rf"(?:({'|'.join(METHODS)})\s+)?([/*]\S*)", re.IGNORECASE)
_AFTER_PATH = re.compile(r"(?<=.)(?:::?|#)(?=.)")
_LINE = re.compile(r"L?([0-9]{1,9})(?:[:-]L?[0-9]+)?")
_SEPARATOR = re.compile(r"::|(?<=\w)#|\.prototype\.")


class SymbolFinder:
    """Looks up refs in a checkout, for a caller who works in `directory`."""

    def __init__(self, checkout: Checkout, directory: str) -> None:
        self._checkout = checkout
        self._directory = directory

    def find(self, ref: str) -> Symbol:
        """Return the one symbol that the ref names. Raises UserError for none or several."""
        found = self._candidates(ref)
        if not found:
            raise self._not_found(ref)
        if len(found) > 1:
            raise error_with_candidates(
                f"{ref[:200]!r} names {len(found)} things. Choose one:", found
            )
        return found[0]

    def _candidates(self, ref: str) -> list[Symbol]:
        if ref == ".":
            return [REPOSITORY]
        if path := self._file_at(ref):
            return self._symbols_of([path])[:1]
        routes = filter_by_name(ref, self._checkout.routes()) if _ROUTE.fullmatch(ref) else []
        if routes:
            return routes
        paths, rest = self._split_path(ref)
        if paths:
            symbols = self._symbols_of(paths)
            if line := _LINE.fullmatch(rest):
                return [_at_line(symbols, path, int(line[1])) for path in paths]
            found = filter_by_name(rest, symbols)
            return [symbol for symbol in found if symbol.name == _to_dotted(rest)] or found
        found = filter_by_name(ref, self._checkout.defining(_to_dotted(ref).rpartition(".")[2]))
        paths = [] if found else self._matching_files(ref)
        return found or [symbol for symbol in self._symbols_of(paths) if symbol.kind == "file"]

    def _split_path(self, ref: str) -> tuple[list[str], str]:
        """Return the files that a ref starts with, and the rest. A path may have `:` or `#` too."""
        for mark in _AFTER_PATH.finditer(ref):
            if paths := self._matching_files(ref[: mark.start()]):
                return paths, ref[mark.end() :]
        return [], ref

    def _file_at(self, ref: str) -> str | None:
        """Resolve a path from the caller's directory, or else from the top of the checkout."""
        root = self._checkout.root
        for base in (self._directory, root):
            file = os.path.join(base, os.path.expanduser(ref))
            if os.path.isfile(file):
                path = os.path.relpath(os.path.realpath(file), os.path.realpath(root))
                if path.startswith("../"):
                    raise UserError(f"{ref} is outside this repository, {root}.", "outside")
                return path
        return None

    def _matching_files(self, ref: str) -> list[str]:
        """Return the file at this path, or else the files whose paths end with it."""
        if path := self._file_at(ref):
            return [path]
        if "." not in ref and "/" not in ref:
            return []
        return sorted(path for path in self._checkout.files if path.endswith(f"/{ref}"))

    def _symbols_of(self, paths: list[str]) -> list[Symbol]:
        outlines = [self._checkout.outline(path) for path in paths]
        if paths and not any(each.symbols for each in outlines):
            raise UserError(f"{paths[0]} is skipped: {outlines[0].problem}.", "skipped")
        return [symbol for each in outlines for symbol in each.symbols]

    def _not_found(self, ref: str) -> UserError:
        """Build the error for an unknown ref, with near matches and any file that hides it."""
        checkout = self._checkout
        message = f"This repository has no symbol, route or file {ref[:200]!r}."
        suggestions = []
        suspect_paths, _ = self._split_path(ref)
        if route := _ROUTE.fullmatch(ref):
            wanted = pattern_of(route[2])
            for symbol in checkout.routes():
                _, pattern = _route_parts(symbol.name)
                if pattern and wanted.endswith(pattern):
                    suggestions.append(symbol)
            message += " A prefix that another file gives a route is no part of its name."
        elif os.path.isdir(os.path.join(self._directory, ref)):
            message = f"{ref} is a folder. Name a file in it, or `.` for the repository."
        elif name := re.split(r"[.:#]", _to_dotted(ref))[-1]:
            suggestions = filter_by_name(name, checkout.defining(name))
            if not suggestions:
                message += f" Symbols are read in {languages.NAMES}."
            suspect_paths = suspect_paths or checkout.undecodable_files_with(name)
        for path in suspect_paths[:1]:
            if problem := checkout.outline(path).problem:
                message += f" Some of {path} may be missed: {problem}."
        if suggestions:
            message += " Perhaps:"
        return error_with_candidates(message, suggestions, "not_found")


def filter_by_name(ref: str, symbols: Iterable[Symbol]) -> list[Symbol]:
    """Return the symbols with this name, which may start with their owners, module and folders."""
    if route := _ROUTE.fullmatch(ref):
        method = (route[1] or "").upper()
        pattern = pattern_of(route[2])
        routes = ((each, *_route_parts(each.name)) for each in symbols if each.kind == "route")
        return [each for each, verb, path in routes if path == pattern and method in ("", verb)]
    ending = f".{_to_dotted(ref)}"
    return [
        symbol
        for symbol in symbols
        if symbol.name and symbol.kind != "route" and ending.endswith(f".{symbol.short_name}")
        if any(f".{prefix}.{symbol.name}".endswith(ending) for prefix in _module_names(symbol.path))
    ]


def error_with_candidates(
    message: str, candidates: Sequence[Symbol], code: str = "ambiguous"
) -> UserError:
    """Build an error that lists symbols for the caller to choose from."""
    shown = candidates[:CANDIDATES_SHOWN]
    lines = [
        f"  {one_line(each.path)}:{each.line}  {each.kind} {one_line(each.name)}".rstrip()
        for each in shown
    ]
    if len(candidates) > len(shown):
        lines.append(f"  and {len(candidates) - len(shown)} more")
    return UserError(
        "\n".join([message, *lines]), code, candidates=[each.to_json() for each in shown]
    )


def _at_line(symbols: list[Symbol], path: str, line: int) -> Symbol:
    """Return the innermost symbol at a line. A route and its handler each own their name's line."""
    around = [
        each for each in symbols if each.path == path and each.first_line <= line <= each.last_line
    ]
    if not around:
        raise UserError(f"{path} has no line {line}.", "not_found")

    def distance(symbol: Symbol) -> tuple[bool, bool, int, bool]:
        length = symbol.last_line - symbol.first_line
        return symbol.kind == "file", symbol.line != line, length, symbol.kind == "route"

    return min(around, key=distance)


def _to_dotted(name: str) -> str:
    return _SEPARATOR.sub(".", name.removesuffix("()"))


def _module_names(path: str) -> tuple[str, str]:
    """Return a file's dotted name, and that of its folder, which is the package in Go."""
    return os.path.splitext(path)[0].replace("/", "."), os.path.dirname(path).replace("/", ".")


def _route_parts(name: str) -> tuple[str, str]:
    """Split a route's name into its method and its normalized path."""
    method, _, path = name.partition(" ")
    return method, pattern_of(path)
