"""Reads the name and the arguments of a stored tool call."""

from typing import Any

from pipeline.calls import ToolCall, cut_call
from pipeline.text import digest
from sinks.rows import TurnRow


def stored_call(turn: TurnRow, text: str) -> ToolCall | None:
    """Return a turn's call, or None if it has no structure or `text` is damaged or cut short."""
    return cut_call(text, turn.layout) if turn.layout and digest(text) == turn.digest else None


def call_fields(turn: TurnRow, text: str) -> dict[str, Any]:
    """Return the `tool` and `arguments` of a tool call's JSON. Other turns have neither."""
    if turn.kind != "tool_call":
        return {}
    tool, arguments = stored_call(turn, text) or (None, None)
    return {"tool": tool, "arguments": arguments}
