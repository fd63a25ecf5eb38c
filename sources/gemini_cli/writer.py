"""Writes a session as a Gemini CLI chat log."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import ClassVar

from sources.common_tools import ToolTable
from sources.file_writer import FileWriter
from sources.files import read_json_object
from sources.lines import Record
from sources.values import mapping
from sources.writing import (
    Call,
    Draft,
    Message,
    NewFile,
    in_context,
    marked,
    marks_of,
    new_uuid,
    timestamp,
)

_MARKER = ".project_root"


class GeminiWriter(FileWriter):
    """Writes `tmp/<slug>/chats/session-<time>-<id>.jsonl`, and names the slug's directory."""

    context_tokens = largest_context_tokens = 1_000_000
    tools: ClassVar[ToolTable] = {
        "run": ("run_shell_command", "command"),
        "read": ("read_file", "file_path"),
        "write": ("write_file", "file_path", "content"),
        "edit": ("replace", "file_path", "old_string", "new_string"),
    }
    summary_start = ("<state_snapshot>",)

    def files(self, draft: Draft) -> list[NewFile]:
        folder = _project_folder(self.source.roots()[0], draft.cwd)
        name = f"session-{timestamp(draft.now)[:16].replace(':', '-')}-{draft.native_id[:8]}.jsonl"
        return [
            NewFile(folder / "chats" / name, draft.lines(_records(draft))),
            NewFile(folder / _MARKER, [os.fsencode(draft.cwd)], is_read=False),
        ]


def _project_folder(root: Path, cwd: str) -> Path:
    """Return the folder that Gemini has for a directory, or a free one.

    It adopts a folder whose marker names the directory, so its registry need not be changed.
    """
    registered = mapping(read_json_object(root.parent / "projects.json").get("projects"))
    owners = {str(slug): directory for directory, slug in registered.items()}
    for marker in sorted(root.glob(f"*/{_MARKER}")):
        with suppress(OSError):
            owners[marker.parent.name] = marker.read_text("utf-8", "replace").strip()
    if own := next((slug for slug, directory in owners.items() if directory == cwd), None):
        return root / own
    name = re.sub("[^a-z0-9]+", "-", os.path.basename(cwd).lower()).strip("-") or "project"
    slugs = (f"{name}-{number}" if number else name for number in count())
    return root / next(slug for slug in slugs if slug not in owners and not (root / slug).exists())


def _records(draft: Draft) -> Iterator[Record]:
    header = {
        "sessionId": draft.native_id,
        "projectHash": hashlib.sha256(draft.cwd.encode()).hexdigest(),
        "startTime": timestamp(draft.started_at),
        "lastUpdated": timestamp(draft.now),  # by which Gemini deletes old sessions
        "kind": "main",
    }
    yield header | ({"summary": draft.title} if draft.title else {})
    start = in_context(draft.steps)
    ids: list[str] = []
    for number, step in enumerate(draft.steps):
        if number == start and ids:
            yield {"$patch": {"removeIds": ids[:]}}
        ids.append(new_uuid())
        yield {"id": ids[-1]} | (_message(step) if isinstance(step, Message) else _calls(step))


def _message(message: Message) -> Record:
    record: Record = {"type": "user", "content": [{"text": message.text}]}
    if message.role == "assistant":
        record = {"type": "gemini", "content": message.text, "thoughts": []}
    return marked(record | {"timestamp": timestamp(message.at)}, message.marks)


def _calls(calls: list[Call]) -> Record:
    record = {
        "type": "gemini",
        "timestamp": timestamp(calls[0].at),
        "content": "",
        "thoughts": [],
        "toolCalls": list(map(_call, calls)),
    }
    return marked(record, marks_of(calls))


def _call(call: Call) -> Record:
    named = {"id": call.id, "name": call.tool}
    response = {"error" if call.failed else "output": call.output}
    return named | {
        "args": call.arguments,
        "status": "error" if call.failed else "success",
        "timestamp": timestamp(call.ended_at),
        "result": [{"functionResponse": named | {"response": response}}],
    }
