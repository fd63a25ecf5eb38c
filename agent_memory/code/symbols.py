"""The symbols that a file defines."""

import codecs
import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import NamedTuple

from tree_sitter import Language, Node, Parser, Query, QueryCursor

from agent_memory.code.fingerprint import Fingerprint, fingerprint
from agent_memory.code.languages import Grammar, grammar_of
from agent_memory.code.model import KINDS, Kind, Symbol
from agent_memory.code.parse_errors import apart
from agent_memory.code.routes import routes, text_of
from pipeline.redaction import Redactor

MAX_FILE_BYTES = 1 << 20
MAX_MEAN_LINE_BYTES = 500  # beyond which source code is taken to be minified
TOO_LARGE = f"it is larger than the limit of {MAX_FILE_BYTES >> 20} MiB"

_GENERATED = re.compile(
    rb"^\W*(?:@generated\b|(?:this \w+ (?:is|was|has been) |code )?(?:auto-?|automatically )?"
    rb"generated\b.*\bdo not (?:edit|modify))",
    re.IGNORECASE | re.MULTILINE,
)
_TYPE_DECORATION = re.compile(r"[<\[].*|^[&*\s]*(?:'\w+ )?(?:mut |dyn )?(?:\w+::)*", re.DOTALL)
_AS_LATIN_1 = {0xDC00 + byte: byte for byte in range(0x80, 0x100)}  # bytes that are not UTF-8
_NO_OWNER = ("", "exports", "module", "prototype", "this")
_IMPORT = re.compile(rb"=\s*require\(")
_OVERLOAD = re.compile(rb"@(?:\w+\.)?overload\b")

Captures = dict[str, list[Node]]


class Outline(NamedTuple):
    symbols: list[Symbol]  # the file itself comes first, unless it is skipped
    problem: str | None = None  # why there are none, or some may be missing


def outline(path: str, content: bytes) -> Outline:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        content = content.decode("utf-16", "replace").encode()
    content, grammar = content.removeprefix(codecs.BOM_UTF8), grammar_of(path)
    if len(content) > MAX_FILE_BYTES:
        return Outline([], TOO_LARGE)
    content = content.replace(b"\r\n" if b"\n" in content else b"\r", b"\n")
    lines = content.count(b"\n") + (not content.endswith(b"\n"))
    if b"\0" in content[:8000]:
        return Outline([], "it is binary")
    is_minified = grammar and len(content) > MAX_MEAN_LINE_BYTES * (lines + 4)
    if is_minified or _GENERATED.search(content[:1000]):
        return Outline([], "it is generated or minified")
    text = content.decode(errors="surrogateescape").translate(_AS_LATIN_1)
    redacted = _redactor().redact(text).encode()
    whole = Symbol(path, "file", "", 1, 1, lines, fingerprint(redacted))
    if not grammar:
        return Outline([whole])
    parsed = _Parsed(path, grammar, text.encode(), redacted)
    symbols = [whole, *parsed.definitions(), *parsed.routes()]
    return Outline(symbols, "it has syntax errors" if parsed.has_errors else None)


@cache
def _redactor() -> Redactor:
    """Without the user's own patterns, so that a fingerprint is the same on every machine."""
    return Redactor()


@cache
def _loaded(grammar: Grammar) -> tuple[Language, Query]:
    language = Language(getattr(import_module(grammar.module), grammar.loader)())
    return language, Query(language, grammar.query)


class _Parsed:
    def __init__(self, path: str, grammar: Grammar, source: bytes, redacted: bytes) -> None:
        language, query = _loaded(grammar)
        roots = [(parser := Parser(language)).parse(source).root_node]
        self.has_errors = roots[0].has_error
        if self.has_errors:
            roots = [parser.parse(each).root_node for each in apart(source, parser)]
        matches = [match for root in roots for match in QueryCursor(query).matches(root)]
        self._path = path
        self._matches = [each for _, each in sorted(matches, key=lambda match: match[0])]
        self._code = bytearray(source)
        # Even a hash of a weak password gives it away.
        strings = self._captured("string") if redacted != source else []
        secrets = [node for node in strings if (node.text or b"") not in redacted]
        for node in (*self._captured("comment"), *secrets):
            self._code[node.start_byte : node.end_byte] = b" " * (node.end_byte - node.start_byte)
        self._blocks = sorted(
            (block.start_byte, sum(not child.is_extra for child in block.named_children))
            for block in self._captured("block")
        )

    def definitions(self) -> Iterator[Symbol]:
        around: list[tuple[int, str]] = []  # where each enclosing definition ends, and its name
        for node, kind, captures in self._defined():
            while around and around[-1][0] <= node.start_byte:
                around.pop()
            name = ".".join([each for _, each in around[-1:]] + _names(node, captures))
            around.append((node.end_byte, name))
            if kind and not self._is_stand_in(node, kind):
                yield self._symbol(kind, name, node, captures["name"][0])

    def routes(self) -> Iterator[Symbol]:
        for name, call, handler in routes(self._captured("route"), self._captured("mount")):
            symbol = self._symbol("route", _redactor().redact(name), handler, call)
            yield symbol._replace(first_line=min(symbol.first_line, symbol.line))

    def _captured(self, capture: str) -> list[Node]:
        return [node for captures in self._matches for node in captures.get(capture, ())]

    def _defined(self) -> list[tuple[Node, Kind | None, Captures]]:
        """In order, each before those inside it."""
        by_name: dict[int, tuple[Node, Kind | None, Captures]] = {}
        for captures in self._matches:
            if "name" in captures and not captures["name"][0].is_missing:
                kind = next((kind for kind in KINDS if kind in captures), None)
                node = captures[kind or "scope"][0]
                by_name.setdefault(captures["name"][0].start_byte, (node, kind, captures))
        return sorted(by_name.values(), key=lambda each: (each[0].start_byte, -each[0].end_byte))

    def _is_stand_in(self, node: Node, kind: Kind) -> bool:
        """An import or a typing overload, which only repeats a name that is defined elsewhere."""
        if kind == "variable":
            return bool(_IMPORT.search(self._code, node.start_byte, node.end_byte))
        return bool(_OVERLOAD.search(self._code, _decorated(node).start_byte, node.start_byte))

    def _symbol(self, kind: Kind, name: str, node: Node, named_at: Node) -> Symbol:
        whole, line = _decorated(node), named_at.start_point.row + 1
        lines = line, min(line, whole.start_point.row + 1), whole.end_point.row + 1
        own_name = (node.child_by_field_name("name") or named_at).text or b""
        return Symbol(self._path, kind, name, *lines, self._fingerprint(node, own_name))

    def _fingerprint(self, node: Node, name: bytes) -> Fingerprint:
        start, end = _decorated(node).start_byte, node.end_byte
        blocks = self._blocks[
            bisect_left(self._blocks, (start,)) : bisect_left(self._blocks, (end,))
        ]
        parameters = node.child_by_field_name("parameters")
        signature = self._code[slice(*parameters.byte_range)] if parameters else b""
        code = bytes(self._code[start:end])
        return fingerprint(code, name, bytes(signature), (size for _, size in blocks))


def _decorated(node: Node) -> Node:
    parent = node.parent
    return parent if parent and parent.type == "decorated_definition" else node


def _names(node: Node, captures: Captures) -> list[str]:
    """Its owner's, if it names one, and its own."""
    name = text_of(captures["name"][0]).strip("'\"")
    if node.type == "constructor_declaration":  # or a class's name would always be ambiguous
        return ["constructor"]
    if node.type == "impl_item":
        return [_TYPE_DECORATION.sub("", name)]
    owner = _TYPE_DECORATION.sub("", "".join(map(text_of, captures.get("owner", ()))))
    if (owner, name) == ("module", "exports"):
        return [text_of(node.child_by_field_name("name")) or name]
    owners = [part for part in owner.split(".") if part.isidentifier() and part not in _NO_OWNER]
    return [*owners, name]
