"""Collects a session's changes while a source parses it."""

import re
from collections import Counter
from typing import Any

from pipeline.model import Change, Kind, Turn, digest
from pipeline.refs import QUOTATION_NOTICE, REF
from sources.lines import MALFORMED, TOO_DEEP
from sources.values import IMAGE, call_text

# What a record of an unexpected shape raises when it is read as the expected one.
SHAPE_ERRORS = (AttributeError, LookupError, RecursionError, TypeError, ValueError)

_OWN_CALL = re.compile(
    r"agent[-_]memory(?:__[a-z]"  # an MCP tool, as each agent spells it
    r"|[\\\"', ]+"  # or a command that quotes history, as a line or as a list of words
    r"(?:export|forget|replay|search|sessions|welcome)\b)"
)
_MAX_OPEN_CALLS = 32


class Recorder:
    """A parser sets `at`, `branch` and the flags for each record, then adds its turns."""

    def __init__(self, own_calls: list[int], skipped: Counter[str]) -> None:
        self.changes: list[Change] = []
        self.own_calls = own_calls
        self.skipped = skipped
        self.at: int | None = None
        self.branch: str | None = None
        self.positional = False
        self.abandoned = False
        self.inherited = False

    def take(self) -> list[Change]:
        changes, self.changes = self.changes, []
        return changes

    def first_key_since(self, count: int) -> int | None:
        """Of the first turn added since there were `count` changes."""
        return next((each.key for each in self.changes[count:] if isinstance(each, Turn)), None)

    def skip(self, error: Exception | None = None) -> None:
        """Count a record or a block that could not be read."""
        self.skipped[TOO_DEEP if isinstance(error, RecursionError) else MALFORMED] += 1

    def turn(self, key: int, kind: Kind, text: str, failed: bool = False) -> Turn:
        return Turn(
            key,
            kind,
            text,
            self.at,
            self.branch,
            self.positional,
            failed,
            self.abandoned,
            self.inherited,
        )

    def add(self, key: int, kind: Kind, text: Any) -> None:
        """Add a turn, unless it is blank."""
        if not isinstance(text, str):
            if text is not None:
                self.skip()
        elif text and not text.isspace():
            recalled = kind == "context" and QUOTATION_NOTICE in text
            self.changes.append(self.turn(key, kind, _placeholder(text) if recalled else text))

    def add_images(self, key: int, count: int) -> None:
        """Placeholders for the images that came with the turn `key`."""
        for number in range(count):
            self.add(digest(f"{key}/image/{number}"), "context", IMAGE)

    def add_call(self, key: int, call_id: Any, name: Any, arguments: Any) -> None:
        text = call_text(str(name), arguments)
        self.note_command(call_id, text)
        self.changes.append(self.turn(key, "tool_call", text))

    def add_result(self, key: int, call_id: Any, text: str, failed: bool) -> None:
        self.changes.append(self.turn(key, "tool_result", self.output(call_id, text), failed))

    def note_command(self, call_id: Any, command: str) -> None:
        """Remember a call or a shell command if it is one of ours."""
        if _OWN_CALL.search(command):
            self.own_calls.append(digest(str(call_id)))
            del self.own_calls[:-_MAX_OPEN_CALLS]

    def output(self, call_id: Any, text: str) -> str:
        """Our own results quote other sessions; kept, they would outlive `forget` there."""
        is_own = self.own_calls and digest(str(call_id)) in self.own_calls
        return _placeholder(text) if is_own or QUOTATION_NOTICE in text else text


def _placeholder(recalled: str) -> str:
    # Inside JSON, a ref that starts a line follows a backslash and an n.
    refs = dict.fromkeys(match[0] for match in REF.finditer(recalled.replace("\\n", " ")))
    return f"[agent-memory result: {' '.join(refs) or 'no refs'}]"
