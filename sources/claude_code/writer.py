"""Writes a session as a Claude Code transcript."""

import re
from collections.abc import Iterator
from typing import Any, ClassVar

from pipeline.kinds import COMPACTED
from pipeline.text import digest
from sources.common_tools import ToolTable
from sources.file_writer import FileWriter
from sources.lines import Record
from sources.writing import Call, Draft, Message, NewFile, marked, new_uuid, timestamp

_MAX_SLUG = 200
_FLAGS = {
    "note": {"isMeta": True},
    "summary": {"isCompactSummary": True, "isVisibleInTranscriptOnly": True},
}


class ClaudeCodeWriter(FileWriter):
    """Writes `projects/<slug>/<id>.jsonl`."""

    context_tokens = 200_000
    largest_context_tokens = 1_000_000
    tools: ClassVar[ToolTable] = {
        "run": ("Bash", "command"),
        "read": ("Read", "file_path"),
        "write": ("Write", "file_path", "content"),
        "edit": ("Edit", "file_path", "old_string", "new_string"),
    }
    summary_start = ("This session is being continued from a previous conversation",)
    keeps_last_reply = "most recent messages from before compaction, kept verbatim"
    needs_directory = False

    def files(self, draft: Draft) -> list[NewFile]:
        slug = re.sub("[^A-Za-z0-9]", "-", draft.cwd)
        if len(slug) > _MAX_SLUG:  # its own hash differs, but it finds an id in any folder
            slug = f"{slug[:_MAX_SLUG]}-{digest(slug):x}"
        path = self.source.roots()[0] / slug / f"{draft.native_id}.jsonl"
        return [NewFile(path, draft.lines(_Chain(draft).records()))]


class _Chain:
    """Makes a session's records, each of which names the one before it."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._last: str | None = None

    def records(self) -> Iterator[Record]:
        draft = self._draft
        for step in draft.steps:
            yield from self._message(step) if isinstance(step, Message) else self._calls(step)
        if draft.title:
            yield {"type": "ai-title", "aiTitle": draft.title, "sessionId": draft.native_id}

    def _message(self, message: Message) -> Iterator[Record]:
        if message.role == "assistant":
            block = {"type": "text", "text": message.text}
            yield self._reply(new_uuid(), block, message.at, message.marks)
            return
        if message.role == "summary":
            boundary = {
                "parentUuid": None,
                "logicalParentUuid": self._last,
                "subtype": "compact_boundary",
                "content": COMPACTED,
                "level": "info",
                "compactMetadata": {"trigger": "manual", "preTokens": 0},
            }
            yield self._record("system", message.at, []) | boundary
        yield self._input(message.text, message.at, message.marks) | _FLAGS.get(message.role, {})

    def _calls(self, calls: list[Call]) -> Iterator[Record]:
        reply = new_uuid()
        for call in calls:
            use = {"type": "tool_use", "id": call.id, "name": call.tool, "input": call.arguments}
            yield self._reply(reply, use, call.at, call.marks)
        for call in calls:
            result = {
                "type": "tool_result",
                "tool_use_id": call.id,
                "content": call.output,
                "is_error": call.failed,
            }
            yield self._input([result], call.ended_at, call.result_marks)

    def _input(self, content: Any, at: int, marks: list[Record]) -> Record:
        return self._record("user", at, marks) | {"message": {"role": "user", "content": content}}

    def _reply(self, reply: str, block: Record, at: int, marks: list[Record]) -> Record:
        message = {  # with no model, Claude Code takes the one that is configured
            "id": f"msg_{reply.replace('-', '')}",
            "type": "message",
            "role": "assistant",
            "content": [block],
            "stop_reason": "end_turn" if block["type"] == "text" else "tool_use",
            "usage": {"input_tokens": 0, "output_tokens": 0},
        }
        # Only `requestSessionId` tells a fork that Claude Code makes later where it came from.
        own = {"message": message, "requestSessionId": self._draft.native_id}
        return self._record("assistant", at, marks) | own

    def _record(self, kind: str, at: int, marks: list[Record]) -> Record:
        parent, self._last = self._last, new_uuid()
        record = {
            "parentUuid": parent,
            "isSidechain": False,
            "type": kind,
            "uuid": self._last,
            "timestamp": timestamp(at),
            "userType": "external",
            "cwd": self._draft.cwd,
            "sessionId": self._draft.native_id,
            "gitBranch": self._draft.branch or "",
        }
        return marked(record, marks)
