"""Validates memories' virtual paths, so that none leaves /memories however it is spelled."""

import re
import unicodedata
from urllib.parse import unquote

from agent_memory.core.errors import UserError
from agent_memory.memory.model import ROOT

MAX_PATH_BYTES = 500
MAX_SEGMENT_BYTES = 200  # so that each can be exported as a file


def segments(path: str) -> list[str]:
    """Validate a path, and return its segments after /memories."""
    if len(path.encode(errors="replace")) > MAX_PATH_BYTES:
        raise UserError(f"A path has at most {MAX_PATH_BYTES} bytes.", "bad_path")
    path = unicodedata.normalize("NFC", path.strip())
    if not f"{path}/".startswith(f"{ROOT}/"):
        raise UserError(f"A path starts with {ROOT}/, and {path!r} does not.", "bad_path")
    parts = [part for part in path.split("/")[2:] if part]
    if not all(map(_is_plain, parts)):
        raise UserError(
            f"{path!r} is refused. Use plain names under {ROOT}/, of at most {MAX_SEGMENT_BYTES}"
            " bytes each: no . or .., backslash or control character, and no encoding of one.",
            "bad_path",
        )
    return parts


def file_name(text: str) -> str:
    """Return a safe segment made from a title, or from the name of someone else's file."""
    return re.sub(r"[^\w.-]+", "-", unicodedata.normalize("NFKC", text))[:48].strip(".-") or "note"


def _is_plain(segment: str) -> bool:
    """Return whether a segment is an ordinary name, however many times it is decoded."""
    if len(segment.encode(errors="replace")) > MAX_SEGMENT_BYTES:
        return False
    while (decoded := _decode(segment)) != segment:
        segment = decoded
    is_one_line = segment.isprintable() and "\ufffd" not in segment  # as an overlong encoding gives
    return is_one_line and bool(segment.strip(". ")) and not set(segment) & set("/\\")


def _decode(segment: str) -> str:
    wide = re.sub(r"%u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), segment)
    return unicodedata.normalize("NFKC", unquote(wide))
