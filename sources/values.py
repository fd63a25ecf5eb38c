"""Reading the kinds of value that several agents' records share."""

import json
from datetime import UTC, datetime
from typing import Any

import orjson

IMAGE = "[image]"
YEAR_3000 = 32_503_680_000_000
_to_json = json.JSONEncoder(ensure_ascii=False).encode


def text_or_none(value: Any) -> str | None:
    return value if isinstance(value, str) and value else None


def directory_or_none(value: Any) -> str | None:
    """Anything else is damage, which must not outrank the next place to look."""
    return value if isinstance(value, str) and value[:1] == "/" and "\0" not in value else None


def mapping(value: Any) -> dict[str, Any]:
    """An optional object, whether it is absent, null or something else."""
    return value if isinstance(value, dict) else {}


def sequence(value: Any) -> list[Any]:
    """An optional list, likewise."""
    return value if isinstance(value, list) else []


def natural_or_none(value: Any) -> int | None:
    """A count or an index, small enough to be saved."""
    return value if type(value) is int and 0 <= value < 1 << 63 else None


def from_rfc3339(value: Any) -> int | None:
    try:
        moment = datetime.fromisoformat(value)
    except (TypeError, ValueError):
        return None
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=UTC)
    at = round(moment.timestamp() * 1000)
    return at if 0 < at < YEAR_3000 else None


def from_epoch(value: Any, unit_ms: int = 1) -> int | None:
    plausible = isinstance(value, int | float) and 0 < value * unit_ms < YEAR_3000
    return int(value * unit_ms) if plausible else None


def block_texts(content: Any) -> list[str]:
    """The text of a string, or of each block in a list that has some."""
    if isinstance(content, str):
        return [content]
    blocks = content if isinstance(content, list) else [content]
    texts = (block if isinstance(block, str) else mapping(block).get("text") for block in blocks)
    return [text for text in texts if isinstance(text, str)]


def count_images(content: Any) -> int:
    return sum("image" in str(mapping(block).get("type")) for block in sequence(content))


def count_image_files(files: Any, type_key: str) -> int:
    """Of a list of objects that each give their media type under that key."""
    return sum(str(mapping(file).get(type_key)).startswith("image/") for file in sequence(files))


def output_text(content: Any) -> str:
    """A tool's output as text, with a placeholder for each image."""
    if isinstance(content, str):
        return content
    return "\n".join(block_texts(content) + [IMAGE] * count_images(content))


def decoded(arguments: Any) -> Any:
    """A call's arguments, which may have come as a string of JSON."""
    try:
        return orjson.loads(arguments) if isinstance(arguments, str) else arguments
    except orjson.JSONDecodeError:
        return arguments


def mcp_name(server: Any, tool: Any) -> str:
    """For an agent that calls every MCP tool through one of its own."""
    return f"{server}__{tool}" if server else str(tool)


def call_text(name: str, arguments: Any) -> str:
    """The tool's name, then a line for each argument. Strings stay unescaped."""
    if not isinstance(arguments, dict):
        return name if arguments is None else f"{name}\n{as_text(arguments)}"
    return "\n".join([name, *[f"{key}: {as_text(value)}" for key, value in arguments.items()]])


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else _to_json(value)
