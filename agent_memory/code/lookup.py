"""The code that someone names: a symbol, `path:symbol`, `path:line`, a route, a file or `.`."""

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


class Finder:
    def __init__(self, checkout: Checkout, directory: str) -> None:
        self._checkout = checkout
        self._directory = directory

    def find(self, ref: str) -> Symbol:
        found = self._candidates(ref)
        if not found:
            raise self._not_found(ref)
        if len(found) > 1:
            raise ambiguous(f"{ref[:200]!r} names {len(found)} things. Choose one:", found)
        return found[0]

    def _candidates(self, ref: str) -> list[Symbol]:
        if ref == ".":
            return [REPOSITORY]
        if path := self._file_at(ref):
            return self._symbols_of([path])[:1]
        if _ROUTE.fullmatch(ref) and (routes := named(ref, self._checkout.routes())):
            return routes
        paths, rest = self._in_files(ref)
        if paths:
            symbols = self._symbols_of(paths)
            if line := _LINE.fullmatch(rest):
                return [_at_line(symbols, path, int(line[1])) for path in paths]
            found = named(rest, symbols)
            return [symbol for symbol in found if symbol.name == _dotted(rest)] or found
        found = named(ref, self._checkout.defining(_dotted(ref).rpartition(".")[2]))
        paths = [] if found else self._files(ref)
        return found or [symbol for symbol in self._symbols_of(paths) if symbol.kind == "file"]

    def _in_files(self, ref: str) -> tuple[list[str], str]:
        """The files that it starts with, and the rest. A path may have `:` or `#` in it too."""
        for mark in _AFTER_PATH.finditer(ref):
            if paths := self._files(ref[: mark.start()]):
                return paths, ref[mark.end() :]
        return [], ref

    def _file_at(self, ref: str) -> str | None:
        """From here, or from the top of the checkout."""
        root = self._checkout.root
        for base in (self._directory, root):
            if os.path.isfile(file := os.path.join(base, os.path.expanduser(ref))):
                path = os.path.relpath(os.path.realpath(file), os.path.realpath(root))
                if path.startswith("../"):
                    raise UserError(f"{ref} is outside this repository, {root}.", "outside")
                return path
        return None

    def _files(self, ref: str) -> list[str]:
        """Failing the whole of a path, its end."""
        if path := self._file_at(ref):
            return [path]
        is_like_a_path = "." in ref or "/" in ref
        return sorted(p for p in self._checkout.files if is_like_a_path and p.endswith(f"/{ref}"))

    def _symbols_of(self, paths: list[str]) -> list[Symbol]:
        outlines = [self._checkout.outline(path) for path in paths]
        if paths and not any(each.symbols for each in outlines):
            raise UserError(f"{paths[0]} is skipped: {outlines[0].problem}.", "skipped")
        return [symbol for each in outlines for symbol in each.symbols]

    def _not_found(self, ref: str) -> UserError:
        problem, close = f"This repository has no symbol, route or file {ref[:200]!r}.", []
        if route := _ROUTE.fullmatch(ref):
            ending = pattern_of(route[2])
            tails = ((each, _route_parts(each.name)[1]) for each in self._checkout.routes())
            close = [each for each, tail in tails if tail and ending.endswith(tail)]
            problem += " A prefix that another file gives a route is no part of its name."
        elif os.path.isdir(os.path.join(self._directory, ref)):
            problem = f"{ref} is a folder. Name a file in it, or `.` for the repository."
        elif name := re.split(r"[.:#]", _dotted(ref))[-1]:
            close = named(name, self._checkout.defining(name))
            problem += f" Symbols are read in {languages.NAMES}." * (not close)
        for path in self._in_files(ref)[0][:1]:
            why = self._checkout.outline(path).problem
            problem += f" Some of {path} may be missed: {why}." * bool(why)
        return ambiguous(problem + " Perhaps:" * bool(close), close, "not_found")


def named(ref: str, symbols: Iterable[Symbol]) -> list[Symbol]:
    """Those that go by a name. It may start with their owners, their module and its folders."""
    if route := _ROUTE.fullmatch(ref):
        method, pattern = (route[1] or "").upper(), pattern_of(route[2])
        routes = ((each, *_route_parts(each.name)) for each in symbols if each.kind == "route")
        return [each for each, its, path in routes if path == pattern and method in ("", its)]
    ending = f".{_dotted(ref)}"
    return [
        symbol
        for symbol in symbols
        if symbol.name and symbol.kind != "route" and ending.endswith(f".{symbol.short_name}")
        if any(f".{prefix}.{symbol.name}".endswith(ending) for prefix in _modules(symbol.path))
    ]


def ambiguous(problem: str, candidates: Sequence[Symbol], code: str = "ambiguous") -> UserError:
    shown = candidates[:CANDIDATES_SHOWN]
    lines = [
        f"\n  {one_line(s.path)}:{s.line}  {s.kind} {one_line(s.name)}".rstrip() for s in shown
    ]
    more = f"\n  and {len(candidates) - len(shown)} more" * (len(candidates) > len(shown))
    return UserError(problem + "".join(lines) + more, code, candidates=[s.json() for s in shown])


def _at_line(symbols: list[Symbol], path: str, line: int) -> Symbol:
    """The innermost. A route and its handler each have the line of their own name."""
    around = [s for s in symbols if s.path == path and s.first_line <= line <= s.last_line]
    if not around:
        raise UserError(f"{path} has no line {line}.", "not_found")

    def distance(symbol: Symbol) -> tuple[bool, bool, int, bool]:
        length = symbol.last_line - symbol.first_line
        return symbol.kind == "file", symbol.line != line, length, symbol.kind == "route"

    return min(around, key=distance)


def _dotted(name: str) -> str:
    return _SEPARATOR.sub(".", name.removesuffix("()"))


def _modules(path: str) -> tuple[str, str]:
    """A file's dotted name, and that of its folder, which is the package in Go."""
    return os.path.splitext(path)[0].replace("/", "."), os.path.dirname(path).replace("/", ".")


def _route_parts(name: str) -> tuple[str, str]:
    method, _, path = name.partition(" ")
    return method, pattern_of(path)
