"""Parses a file with tree-sitter into the symbols that it defines."""

import codecs
import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from operator import itemgetter
from typing import NamedTuple

from tree_sitter import Language, Node, Parser, Query, QueryCursor

from agent_memory.code.fingerprint import Fingerprint, fingerprint
from agent_memory.code.languages import Grammar, grammar_of
from agent_memory.code.model import KINDS, Kind, Symbol
from agent_memory.code.parse_errors import split_around_errors
from agent_memory.code.routes import routes, text_of
from pipeline.redaction import Redactor

MAX_FILE_BYTES = 1 << 20
MAX_MEAN_LINE_BYTES = 500  # beyond which source code is taken to be minified
TOO_LARGE = f"it is larger than the limit of {MAX_FILE_BYTES >> 20} MiB"
NOT_UTF8 = "it is not UTF-8 text. Save it as UTF-8"
BINARY = "it is binary, or text that is not UTF-8"

_GENERATED = re.compile(
    rb"^\W*(?:@generated\b|(?:this \w+ (?:is|was|has been) |code )?(?:auto-?|automatically )?"
    rb"generated\b.*\bdo not (?:edit|modify))",
    re.IGNORECASE | re.MULTILINE,
)
_TYPE_DECORATION = re.compile(r"[<\[].*|^[&*\s]*(?:'\w+ )?(?:mut |dyn )?(?:\w+::)*", re.DOTALL)
_NO_OWNER = ("", "exports", "module", "prototype", "this")
_IMPORT = re.compile(rb"=\s*require\(")
_OVERLOAD = re.compile(rb"@(?:\w+\.)?overload\b")

Captures = dict[str, list[Node]]


class Outline(NamedTuple):
    """The symbols of one version of a file."""

    symbols: list[Symbol]  # the file itself comes first, unless it is skipped
    problem: str | None = None  # why there are none, or some may be missing

    @property
    def file(self) -> Symbol | None:
        """The symbol for the whole file, or None if the file is missing or skipped."""
        return self.symbols[0] if self.symbols else None

    @property
    def is_undecodable(self) -> bool:
        """Whether the file is skipped because it is not UTF-8 text."""
        return self.problem in (NOT_UTF8, BINARY)


class _Definition(NamedTuple):
    """A definition that a grammar's query has matched."""

    node: Node
    kind: Kind | None  # None for a scope that only holds other definitions
    captures: Captures


def decode(content: bytes) -> str | None:
    """Return the content as text, or None if it is not UTF-8. No other encoding is guessed."""
    try:
        return content.decode()
    except UnicodeDecodeError:
        return None


def outline(path: str, content: bytes) -> Outline:
    """Return the symbols that a file defines, or the reason why it is skipped."""
    content = content.removeprefix(codecs.BOM_UTF8)
    if len(content) > MAX_FILE_BYTES:
        return Outline([], TOO_LARGE)
    content = content.replace(b"\r\n" if b"\n" in content else b"\r", b"\n")
    if b"\0" in content[:8000]:
        return Outline([], BINARY)
    text = decode(content)
    if text is None:
        return Outline([], NOT_UTF8)
    grammar = grammar_of(path)
    line_count = content.count(b"\n") + (0 if content.endswith(b"\n") else 1)
    is_minified = grammar and len(content) > MAX_MEAN_LINE_BYTES * (line_count + 4)
    if is_minified or _GENERATED.search(content[:1000]):
        return Outline([], "it is generated or minified")
    redacted = _redactor().redact(text).encode()
    file = Symbol(
        path=path,
        kind="file",
        name="",
        line=1,
        first_line=1,
        last_line=line_count,
        fingerprint=fingerprint(redacted),
    )
    if not grammar:
        return Outline([file])
    parsed = _ParsedFile(path, grammar, content, redacted)
    symbols = [file, *parsed.definitions(), *parsed.routes()]
    return Outline(symbols, "it has syntax errors" if parsed.has_errors else None)


@cache
def _redactor() -> Redactor:
    """Return a redactor without the user's patterns, so that all machines' fingerprints agree."""
    return Redactor()


@cache
def _load_grammar(grammar: Grammar) -> tuple[Language, Query]:
    language = Language(getattr(import_module(grammar.module), grammar.loader)())
    return language, Query(language, grammar.query)


class _ParsedFile:
    """A source file's syntax tree, with its comments and secrets blanked for fingerprinting."""

    def __init__(self, path: str, grammar: Grammar, source: bytes, redacted: bytes) -> None:
        language, query = _load_grammar(grammar)
        parser = Parser(language)
        roots = [parser.parse(source).root_node]
        self.has_errors = roots[0].has_error
        if self.has_errors:
            roots = [parser.parse(each).root_node for each in split_around_errors(source, parser)]
        matches = [match for root in roots for match in QueryCursor(query).matches(root)]
        self._path = path
        matches.sort(key=itemgetter(0))  # by the number of the pattern, since the first counts
        self._matches = [captures for _pattern, captures in matches]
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
        """Yield each class, function and variable, under its qualified name."""
        enclosing_ends: list[int] = []
        enclosing_names: list[str] = []
        for node, kind, captures in self._definitions():
            while enclosing_ends and enclosing_ends[-1] <= node.start_byte:
                enclosing_ends.pop()
                enclosing_names.pop()
            name = ".".join(enclosing_names[-1:] + _name_parts(node, captures))
            enclosing_ends.append(node.end_byte)
            enclosing_names.append(name)
            if kind and not self._repeats_definition(node, kind):
                yield self._symbol(kind, name, node, captures["name"][0])

    def routes(self) -> Iterator[Symbol]:
        """Yield each HTTP route, with the fingerprint of its handler."""
        for name, call, handler in routes(self._captured("route"), self._captured("mount")):
            symbol = self._symbol("route", _redactor().redact(name), handler, call)
            yield symbol._replace(first_line=min(symbol.first_line, symbol.line))

    def _captured(self, capture: str) -> list[Node]:
        return [node for captures in self._matches for node in captures.get(capture, ())]

    def _definitions(self) -> list[_Definition]:
        """Return the definitions in order, each before those inside it."""
        by_name_position: dict[int, _Definition] = {}
        for captures in self._matches:
            if "name" in captures and not captures["name"][0].is_missing:
                kind = next((kind for kind in KINDS if kind in captures), None)
                definition = _Definition(captures[kind or "scope"][0], kind, captures)
                by_name_position.setdefault(captures["name"][0].start_byte, definition)
        return sorted(
            by_name_position.values(), key=lambda each: (each.node.start_byte, -each.node.end_byte)
        )

    def _repeats_definition(self, node: Node, kind: Kind) -> bool:
        """Return whether this is an import or a typing overload of a name defined elsewhere."""
        if kind == "variable":
            return bool(_IMPORT.search(self._code, node.start_byte, node.end_byte))
        return bool(
            _OVERLOAD.search(self._code, _with_decorators(node).start_byte, node.start_byte)
        )

    def _symbol(self, kind: Kind, name: str, node: Node, name_node: Node) -> Symbol:
        decorated = _with_decorators(node)
        line = name_node.start_point.row + 1
        own_name = (node.child_by_field_name("name") or name_node).text or b""
        return Symbol(
            path=self._path,
            kind=kind,
            name=name,
            line=line,
            first_line=min(line, decorated.start_point.row + 1),
            last_line=decorated.end_point.row + 1,
            fingerprint=self._fingerprint(node, own_name),
        )

    def _fingerprint(self, node: Node, name: bytes) -> Fingerprint:
        start, end = _with_decorators(node).start_byte, node.end_byte
        blocks = self._blocks[
            bisect_left(self._blocks, (start,)) : bisect_left(self._blocks, (end,))
        ]
        parameters = node.child_by_field_name("parameters")
        signature = self._code[parameters.start_byte : parameters.end_byte] if parameters else b""
        code = bytes(self._code[start:end])
        return fingerprint(code, name, bytes(signature), (size for _, size in blocks))


def _with_decorators(node: Node) -> Node:
    parent = node.parent
    return parent if parent and parent.type == "decorated_definition" else node


def _name_parts(node: Node, captures: Captures) -> list[str]:
    """Return a definition's name, after its owner's if it gives one, as `func (c Cart) Total`."""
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
