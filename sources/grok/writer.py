"""Writes a session as a Grok session folder."""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar
from urllib.parse import quote

from sources.common_tools import ToolTable
from sources.file_writer import FileWriter
from sources.lines import Record
from sources.values import mapping, text_or_none
from sources.writing import (
    Call,
    Draft,
    Message,
    NewFile,
    WriteError,
    in_context,
    json_line,
    json_text,
    marked,
    timestamp,
)

_MAX_NAME_BYTES = 255


class GrokWriter(FileWriter):
    """Writes what the person is shown, what the model is given, and the session's summary."""

    context_tokens = 256_000
    largest_context_tokens = 512_000
    tools: ClassVar[ToolTable] = {
        "run": ("run_terminal_command", "command"),
        "read": ("read_file", "target_file"),
        "write": ("write", "file_path", "content"),
        "edit": ("search_replace", "file_path", "old_string", "new_string"),
    }

    def files(self, draft: Draft) -> list[NewFile]:
        root = self.source.roots()[0]
        folder = _group(root, draft.cwd) / draft.native_id
        summary = {
            "info": {"id": draft.native_id, "cwd": draft.cwd},
            "session_summary": draft.title or "",
            "created_at": timestamp(draft.started_at),
            "updated_at": timestamp(draft.now),
            "num_messages": len(draft.steps),
            "current_model_id": _default_model(root.parent),
            "chat_format_version": 1,
            "head_branch": draft.branch,
        }
        return [
            NewFile(folder / "updates.jsonl", draft.lines(_Log(draft).records())),
            NewFile(folder / "summary.json", [json_line(summary)]),
            NewFile(folder / "chat_history.jsonl", map(json_line, _context(draft)), is_read=False),
        ]


def _default_model(base: Path) -> str:
    """Return the model that the person has chosen. A session with none goes to Grok's own."""
    try:
        config = tomllib.loads((base / "config.toml").read_text("utf-8"))
    except FileNotFoundError:
        return ""
    except ValueError as error:
        raise WriteError(f"{base / 'config.toml'} cannot be read: {error}.") from None
    return text_or_none(mapping(config.get("models")).get("default")) or ""


def _group(root: Path, cwd: str) -> Path:
    """Return the folder of a directory's sessions. For a long path, only Grok can name one."""
    name = quote(cwd, safe="")
    if len(name) <= _MAX_NAME_BYTES:
        return root / name
    for marker in root.glob("*/.cwd"):
        if marker.read_text("utf-8", "replace").strip() == cwd:
            return marker.parent
    raise WriteError("The directory's path is long, so run Grok in it once, and try again.")


def _context(draft: Draft) -> Iterator[Record]:
    for step in draft.steps[in_context(draft.steps) :]:
        if not isinstance(step, Message):
            calls = [
                {"id": c.id, "name": c.tool, "arguments": json_text(c.arguments)} for c in step
            ]
            yield {"type": "assistant", "content": "", "tool_calls": calls}
            for call in step:
                yield {"type": "tool_result", "tool_call_id": call.id, "content": call.output}
        elif step.role == "assistant":
            yield {"type": "assistant", "content": step.text}
        else:
            text = f"<user_query>\n{step.text}\n</user_query>" if step.role == "user" else step.text
            yield {"type": "user", "content": [{"type": "text", "text": text}]}


class _Log:
    """Makes the records of `updates.jsonl`, and numbers its events and prompts."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._events = 0
        self._prompts = 0

    def records(self) -> Iterator[Record]:
        for step in self._draft.steps:
            if isinstance(step, Message):
                yield self._record(self._chunk(step), step.at, step.marks)
            else:
                yield from self._calls(step)
        # Else the next chunk that Grok writes could be taken for more of the last message.
        end = {"sessionUpdate": "turn_completed", "prompt_id": "", "stop_reason": "end_turn"}
        yield self._record(end, self._draft.now, []) | {"method": "_x.ai/session/update"}

    def _chunk(self, message: Message) -> Record:
        content = {"type": "text", "text": message.text}
        if message.role == "assistant":
            return {"sessionUpdate": "agent_message_chunk", "content": content}
        meta = {"promptIndex": self._prompts}
        if message.role != "user":
            meta["hideFromScrollback"] = True
        self._prompts += 1
        return {"sessionUpdate": "user_message_chunk", "content": content, "_meta": meta}

    def _calls(self, calls: list[Call]) -> Iterator[Record]:
        for call in calls:
            begun = {
                "sessionUpdate": "tool_call",
                "toolCallId": call.id,
                "title": call.tool,
                "rawInput": call.arguments,
            }
            yield self._record(begun, call.at, call.marks)
        for call in calls:
            ended = {
                "sessionUpdate": "tool_call_update",
                "toolCallId": call.id,
                "status": "failed" if call.failed else "completed",
                "content": [{"type": "content", "content": {"type": "text", "text": call.output}}],
            }
            yield self._record(ended, call.ended_at, call.result_marks)

    def _record(self, update: Record, at: int, marks: list[Record]) -> Record:
        self._events += 1
        session = self._draft.native_id
        meta = {
            "eventId": f"{session}-{self._events}",
            "agentTimestampMs": at,
            "streamStartMs": at + self._events,  # replies with the same one would be joined
        }
        params = {"sessionId": session, "update": update, "_meta": meta}
        return marked(
            {"timestamp": at // 1000, "method": "session/update", "params": params}, marks
        )
