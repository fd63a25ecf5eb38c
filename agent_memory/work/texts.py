"""The text in work's data that people and models wrote, as opposed to ids, times and states."""

from collections.abc import Callable, Collection
from typing import Any

from pipeline.text import storable

WRITTEN = {"title", "goal", "steps", "summary", "tests", "next_action", "reason"}


def tidied(text: str) -> str:
    return storable(text).replace("\0", "").replace("\r\n", "\n").strip().strip("\ufeff").strip()


def rewritten(
    value: Any, change: Callable[[str], str], keys: Collection[str] = WRITTEN, key: str = ""
) -> Any:
    """A copy of arguments, a result or a record, with each such text changed."""
    if isinstance(value, dict):
        return {name: rewritten(each, change, keys, name) for name, each in value.items()}
    if isinstance(value, list):
        return [rewritten(each, change, keys, key) for each in value]
    return change(value) if isinstance(value, str) and key in keys else value
