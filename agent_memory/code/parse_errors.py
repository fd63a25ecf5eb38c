"""Tree-sitter recovers from most errors, but a bracket left open swallows what follows it."""

import re
from itertools import pairwise

from tree_sitter import Parser

MAX_PIECES_APART = 5

_PIECE = re.compile(
    rb"^(?:[ \t]*@.*\n)*(?:[ \t]*(?:async )?def"
    rb"|async|class|const|export|fn|func|function|impl|interface|pub|public|struct|type)\b",
    re.MULTILINE,
)
_BLANKS = bytes(byte if byte == ord("\n") else ord(" ") for byte in range(256))


def apart(source: bytes, parser: Parser) -> list[bytes]:
    """Sources to parse in its place: the sound definitions together, and each broken one alone.

    What each leaves out is blank, so that every position stays true.
    """
    starts = [0, *(match.start() for match in _PIECE.finditer(source)), len(source)]
    sound, broken = bytearray(source), list[bytes]()
    for start, end in pairwise(starts):
        piece = source[start:end]
        if _is_left_open(piece) and parser.parse(piece).root_node.has_error:
            sound[start:end] = piece.translate(_BLANKS)
            # Alone, a method would pass for a function.
            if not piece[:1].isspace() and len(broken) < MAX_PIECES_APART:
                broken.append(source[:start].translate(_BLANKS) + piece)
    return [bytes(sound), *broken]


def _is_left_open(piece: bytes) -> bool:
    return any(piece.count(left) > piece.count(right) for left, right in (b"()", b"[]", b"{}"))
