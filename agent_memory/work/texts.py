"""The text in work's data that people and models wrote, as opposed to ids, times and states."""

from collections.abc import Callable
from typing import Any

_WRITTEN = {"title", "goal", "steps", "summary", "tests", "next_action", "reason"}


def rewritten(value: Any, change: Callable[[str], str], key: str = "") -> Any:
    """A copy of arguments, a result or a record, with each such text changed."""
    if isinstance(value, dict):
        return {name: rewritten(each, change, name) for name, each in value.items()}
    if isinstance(value, list):
        return [rewritten(each, change, key) for each in value]
    return change(value) if isinstance(value, str) and key in _WRITTEN else value
