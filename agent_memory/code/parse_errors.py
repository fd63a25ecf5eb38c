"""Splits a file that has syntax errors into parts that can be parsed.

Tree-sitter recovers from most errors, but a bracket that is left open swallows what follows it.
"""

import re
from itertools import pairwise

from tree_sitter import Parser

MAX_BROKEN_PIECES = 5

_DEFINITION_START = re.compile(
    rb"^(?:[ \t]*@.*\n)*(?:[ \t]*(?:async )?def"
    rb"|async|class|const|export|fn|func|function|impl|interface|pub|public|struct|type)\b",
    re.MULTILINE,
)
_BLANKS = bytes(byte if byte == ord("\n") else ord(" ") for byte in range(256))


def split_around_errors(source: bytes, parser: Parser) -> list[bytes]:
    """Return sources to parse instead: the valid definitions together, and each broken one alone.

    Whatever a source leaves out is replaced by spaces, so that every position stays the same.
    """
    starts = [0, *(match.start() for match in _DEFINITION_START.finditer(source)), len(source)]
    valid = bytearray(source)
    broken: list[bytes] = []
    for start, end in pairwise(starts):
        piece = source[start:end]
        if _has_open_bracket(piece) and parser.parse(piece).root_node.has_error:
            valid[start:end] = piece.translate(_BLANKS)
            # Alone, a method would pass for a function.
            if not piece[:1].isspace() and len(broken) < MAX_BROKEN_PIECES:
                broken.append(source[:start].translate(_BLANKS) + piece)
    return [bytes(valid), *broken]


def _has_open_bracket(piece: bytes) -> bool:
    return any(piece.count(left) > piece.count(right) for left, right in (b"()", b"[]", b"{}"))
