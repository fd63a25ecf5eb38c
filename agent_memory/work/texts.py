"""The free text in tasks, which people and models wrote, as opposed to ids, times and states."""

from collections.abc import Callable, Collection
from typing import Any

from pipeline.text import storable

FREE_TEXT_KEYS = {"title", "goal", "steps", "summary", "tests", "next_action", "reason"}


def normalize(text: str) -> str:
    """Return text that can be stored, with Unix line ends and no padding, NUL or BOM."""
    return storable(text).replace("\0", "").replace("\r\n", "\n").strip().strip("\ufeff").strip()


def map_texts(
    value: Any, change: Callable[[str], str], keys: Collection[str] = FREE_TEXT_KEYS, key: str = ""
) -> Any:
    """Return a copy of a request, a result or a record, with `change` applied to its free text."""
    if isinstance(value, dict):
        return {name: map_texts(each, change, keys, name) for name, each in value.items()}
    if isinstance(value, list):
        return [map_texts(each, change, keys, key) for each in value]
    return change(value) if isinstance(value, str) and key in keys else value
