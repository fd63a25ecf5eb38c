"""Reads the kinds of value that several agents' records share, tolerating wrong types."""

import json
from datetime import UTC, datetime
from typing import Any

import orjson

from pipeline.windows_paths import is_windows_path

IMAGE = "[image]"
YEAR_3000 = 32_503_680_000_000
_to_json = json.JSONEncoder(ensure_ascii=False).encode


def text_or_none(value: Any) -> str | None:
    return value if isinstance(value, str) and value else None


def directory_or_none(value: Any) -> str | None:
    """Return the value if it is an absolute path, here or on Windows.

    Anything else is damage, which must not outrank the next place to look.
    """
    if not isinstance(value, str) or "\0" in value:
        return None
    return value if value[:1] == "/" or is_windows_path(value) else None


def mapping(value: Any) -> dict[str, Any]:
    """Return the value if it is an object, and otherwise an empty one."""
    return value if isinstance(value, dict) else {}


def sequence(value: Any) -> list[Any]:
    """Return the value if it is a list, and otherwise an empty one."""
    return value if isinstance(value, list) else []


def natural_or_none(value: Any) -> int | None:
    """Return the value if it is a count or an index that is small enough to be saved."""
    return value if type(value) is int and 0 <= value < 1 << 63 else None


def from_rfc3339(value: Any) -> int | None:
    """Return an RFC 3339 time as Unix milliseconds, or None if it is invalid or implausible."""
    try:
        moment = datetime.fromisoformat(value)
    except (TypeError, ValueError):
        return None
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=UTC)
    at = round(moment.timestamp() * 1000)
    return at if 0 < at < YEAR_3000 else None


def from_epoch(value: Any, unit_ms: int = 1) -> int | None:
    """Return a Unix time in units of `unit_ms` as milliseconds, or None if it is implausible."""
    plausible = isinstance(value, int | float) and 0 < value * unit_ms < YEAR_3000
    return int(value * unit_ms) if plausible else None


def block_texts(content: Any) -> list[str]:
    """Return the text of a string, or of each block in a list that has some."""
    if isinstance(content, str):
        return [content]
    blocks = content if isinstance(content, list) else [content]
    texts = (block if isinstance(block, str) else mapping(block).get("text") for block in blocks)
    return [text for text in texts if isinstance(text, str)]


def count_images(content: Any) -> int:
    return sum("image" in str(mapping(block).get("type")) for block in sequence(content))


def count_image_files(files: Any, type_key: str) -> int:
    """Count the images in a list of objects that give their media type under `type_key`."""
    return sum(str(mapping(file).get(type_key)).startswith("image/") for file in sequence(files))


def output_text(content: Any) -> str:
    """Return a tool's output as text, with a placeholder for each image."""
    if isinstance(content, str):
        return content
    return "\n".join(block_texts(content) + [IMAGE] * count_images(content))


def decode_arguments(arguments: Any) -> Any:
    """Return a call's arguments, decoding them if they came as a string of JSON."""
    try:
        return orjson.loads(arguments) if isinstance(arguments, str) else arguments
    except orjson.JSONDecodeError:
        return arguments


def mcp_name(server: Any, tool: Any) -> str:
    """Return an MCP tool's name, for an agent that calls them all through one tool of its own."""
    return f"{server}__{tool}" if server else str(tool)


def call_text(name: str, arguments: Any) -> str:
    """Return the tool's name, then a line for each argument. Strings stay unescaped.

    `pipeline/calls.py` cuts the arguments out of this text again, so the two must agree.
    """
    if not isinstance(arguments, dict):
        return name if arguments is None else f"{name}\n{as_text(arguments)}"
    return "\n".join([name, *[f"{key}: {as_text(value)}" for key, value in arguments.items()]])


def as_text(value: Any) -> str:
    """Return a string as it is, and any other value as JSON."""
    if isinstance(value, str):
        return value
    return str(value) if type(value) is int else _to_json(value)  # which is slow to start
