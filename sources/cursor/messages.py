"""Parses Cursor's records into turns."""

import re
from collections import Counter, deque
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from pipeline.kinds import Kind
from pipeline.model import Session
from pipeline.quotations import is_only_quotation
from pipeline.text import digest
from sources.lines import Record
from sources.recorder import SHAPE_ERRORS, Recorder
from sources.tailer import Parser
from sources.values import (
    block_texts,
    count_images,
    from_rfc3339,
    mapping,
    mcp_name,
    output_text,
    text_or_none,
)

_OPENING_TAG = re.compile(r"<(\w+)(?:\s[^<>]*)?>")
_CLOCK = re.compile(r"\w+, (.+) \(UTC(?:([+-])(\d\d?)(?::(\d\d))?)?\)")
_LISTED = re.compile(r"^ *\d+\. ", re.MULTILINE)
_EXIT_CODE = re.compile(r"\s*Exit code: -?[1-9]")
_INJECTED_QUERIES = (
    "Briefly inform the user about the task result",
    "Perform any necessary follow-up actions",
)
_MCP_WRAPPERS = {"CallMcpTool": "server", "CallDynamicTool": "namespace"}


class MessageParser(Parser):
    """Turns Cursor's messages into changes. Keys count turns, since records have no ids."""

    state = None  # a file is always read from its start

    def __init__(self, session: Session, out: Recorder, modified_at: int) -> None:
        super().__init__(session, out)
        self.counts: Counter[str] = Counter()
        self.unanswered: deque[int] = deque()
        out.at, out.positional = modified_at, True  # until a prompt tells the time

    def feed(self, record: Record) -> None:
        role = record.get("role") or record.get("type")
        if role not in ("user", "assistant"):
            if role != "turn_ended":
                self.out.unknown(role)
            return
        content = record["message"]["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        if not isinstance(blocks, list):
            raise TypeError("content")
        for block in blocks:
            try:
                self._block(role, block)
            except SHAPE_ERRORS as error:
                self.out.skip(error)
        if role == "user":
            self._prompt(block_texts(blocks), count_images(blocks))

    def _key(self, kind: str) -> int:
        self.counts[kind] += 1
        return digest(f"{self.session.own_id}/{kind}/{self.counts[kind]}")

    def _add(self, kind: Kind, text: str) -> None:
        if text := text.strip():
            self.out.add(self._key(kind), kind, text)

    def _block(self, role: str, block: Record) -> None:
        form = block.get("type")
        if form == "text" and not isinstance(block["text"], str):
            raise TypeError("text")
        if form == "text" and role == "assistant":
            self.unanswered.clear()
            self._add("assistant", _without_redaction_mark(block["text"]))
        elif form == "thinking":
            self._add("thinking", block.get("thinking") or block.get("text") or "")
        elif form == "tool_use":
            key = self._key("tool_call")
            self.unanswered.append(key)
            name, arguments = _unwrap_call(block["name"], block.get("input"))
            self.out.add_call(key, block.get("id") or key, name, arguments)
        elif form == "tool_result":
            self._result(block)
        elif form not in ("text", "image", "redacted_thinking"):
            self.out.unknown(form)

    def _result(self, block: Record) -> None:
        oldest = self.unanswered.popleft() if self.unanswered else None
        if text := output_text(block.get("content")):
            failed = bool(block.get("is_error") or _EXIT_CODE.match(text))
            call_id = block.get("tool_use_id") or oldest
            self.out.add_result(self._key("tool_result"), call_id, text, failed)

    def _prompt(self, texts: list[str], images: int) -> None:
        parts = list(map(_split, texts))
        injected = {tag: text for part in parts for tag, text in part.injected.items()}
        queries = [part.query for part in parts if part.query is not None]
        typed = "\n".join(queries or [part.bare for part in parts]).strip()
        self.out.at = _time(injected.get("timestamp", "").strip()) or self.out.at
        if "system_notification" in injected or typed.startswith(_INJECTED_QUERIES):
            self._add("context", injected.get("system_notification", typed))
        elif typed:
            self.unanswered.clear()
            self._add("user", typed)
        if images := images or len(_LISTED.findall(injected.get("image_files", ""))):
            self.out.add_images(self._key("images"), images)


class _Parts(NamedTuple):
    """The parts of a user message: what Cursor injected, and what the person typed."""

    injected: dict[str, str]  # by tag
    query: str | None = None
    bare: str = ""  # what was typed, if there is no query anywhere


def _split(text: str) -> _Parts:
    """Split a user message into its parts.

    It goes block by block: an attached file may hold a query's tags, and a query any others.
    """
    injected: dict[str, str] = {}
    unclosed: set[str] = set()
    position = 0
    while opening := _OPENING_TAG.search(text, position):
        tag, position = opening[1], opening.end()
        closing = f"</{tag}>"
        if tag == "user_query":
            query, is_closed, after = text[position:].rpartition(closing)
            later = _split(after.replace("<user_query", "")).injected if is_closed else {}
            return _Parts(later | injected, (query if is_closed else after).strip())
        if tag not in unclosed and (end := text.find(closing, position)) >= 0:
            injected[tag], position = text[position:end], end + len(closing)
        else:
            unclosed.add(tag)
    bare = text.replace(f"<timestamp>{injected.get('timestamp')}</timestamp>", "", 1).strip()
    is_injected = bare.startswith("<") or is_only_quotation(bare)
    return _Parts(injected, bare="" if is_injected else bare)


def _time(stamp: str) -> int | None:
    """Parse a time such as `Monday, Mar 2, 2026, 3:01 PM (UTC+5:30)`, or one in RFC 3339."""
    if clock := _CLOCK.fullmatch(stamp):
        local, sign, hours, minutes = clock.groups("")
        zone = f"{sign or '+'}{hours:0>2}{minutes:0>2}"
        with suppress(ValueError):
            stamp = datetime.strptime(f"{local} {zone}", "%b %d, %Y, %I:%M %p %z").isoformat()
    return from_rfc3339(stamp)


def _without_redaction_mark(reply: str) -> str:
    """Drop the `[REDACTED]` line that Cursor puts in place of the reasoning."""
    lines = reply.split("\n")
    while lines and lines[-1].strip() in ("", "[REDACTED]"):
        lines.pop()
    return "\n".join(lines)


def _unwrap_call(name: str, arguments: Any) -> tuple[str, Any]:
    """Return a call's name and arguments. An MCP tool goes by its own name."""
    given = mapping(arguments)
    if name in _MCP_WRAPPERS and (tool := text_or_none(given.get("toolName"))):
        return mcp_name(given.get(_MCP_WRAPPERS[name]), tool), given.get("arguments")
    return name, arguments
