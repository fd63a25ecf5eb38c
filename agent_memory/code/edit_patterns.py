"""The paths and the text by which an agent's past edit of a symbol is recognised."""

import re
from collections.abc import Sequence

from agent_memory.code.checkout import Checkout
from agent_memory.code.model import Symbol
from agent_memory.code.service import Anchors

MIN_LINE_CHARS = 25  # a shorter line of code is too common to identify a symbol
MAX_LINES = 100


def all_paths(anchors: Anchors, symbol: Symbol, formerly: Sequence[Symbol]) -> set[str]:
    """Return the symbol's path, the paths at which it was seen, and its file's former names."""
    return {symbol.path, *(each.path for each in formerly), *_former_file_names(anchors, symbol)}


def text_pattern(checkout: Checkout, symbol: Symbol, formerly: Sequence[Symbol]) -> re.Pattern[str]:
    """Return a pattern for the symbol's names, and for lines that nothing else in its file has."""
    names = {each.short_name.rpartition(" ")[2] for each in (symbol, *formerly)}
    patterns = [rf"(?<![\w/]){re.escape(name)}(?![\w/])" for name in names]
    if symbol in checkout.outline(symbol.path).symbols:
        text = (checkout.read(symbol.path) or b"").decode(errors="replace")
        lines = [line.strip() for line in text.split("\n")]
        start, end = symbol.first_line - 1, symbol.last_line
        unique_lines = set(lines[start:end][:MAX_LINES]) - {*lines[:start], *lines[end:]}
        patterns += [re.escape(line) for line in unique_lines if len(line) >= MIN_LINE_CHARS]
    return re.compile("|".join(patterns))


def _former_file_names(anchors: Anchors, symbol: Symbol) -> list[str]:
    checkout = anchors.checkout
    working_file = checkout.outline(symbol.path).file
    if not (working_file and checkout.git.head):
        return []
    committed_file = anchors.tracker.file_at_head(working_file)
    if not committed_file:
        return []
    key = f"former paths {checkout.git.head} {committed_file.path}"
    paths = checkout.cache.get(key)
    if paths is None:
        paths = checkout.git.former_paths(committed_file.path)
        checkout.cache.put({key: paths})
    return [committed_file.path, *paths]
