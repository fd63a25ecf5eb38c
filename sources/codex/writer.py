"""Writes a session as a Codex rollout, and says what Codex's scripts and patches did."""

import os
import re
import shlex
import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import ClassVar

from pipeline.calls import ToolCall
from pipeline.edits import PATCH_KEYS
from sources.codex.scripts import command_effects
from sources.common_tools import Operation, ToolTable
from sources.file_writer import FileWriter
from sources.lines import Record
from sources.snapshot import snapshot
from sources.values import mapping
from sources.writing import (
    Call,
    Draft,
    Message,
    NewFile,
    exchanges,
    json_text,
    marked,
    new_uuid,
    start_of,
    timestamp,
)

_PATCH = re.compile(  # of one file, with one hunk
    r"\*\*\* Begin Patch\n\*\*\* (Add|Update) File: (.+)\n(?:@@.*\n)?((?:[-+ ].*\n)++)"
    r"\*\*\* End Patch\s*"
)


class CodexWriter(FileWriter):
    """Writes `sessions/YYYY/MM/DD/rollout-<time>-<id>.jsonl`."""

    context_tokens = largest_context_tokens = 258_000
    tools: ClassVar[ToolTable] = {"run": ("exec_command", "cmd")}
    summary_start = ("Another language model started to solve this problem",)
    needs_directory = False
    takes_text_calls = True

    def call_for(self, operation: Operation) -> ToolCall | None:
        if operation.kind == "read":  # which Codex does with a command
            return self.call_for(Operation("run", (shlex.join(["cat", *operation.values]),)))
        if operation.kind == "write":
            path, content = operation.values
            body = f"*** Add File: {path}\n{_prefixed('+', content)}"
        elif operation.kind == "edit":
            path, old, new = operation.values
            body = f"*** Update File: {path}\n@@\n{_prefixed('-', old)}{_prefixed('+', new)}"
        else:
            return super().call_for(operation)
        return ToolCall("apply_patch", f"*** Begin Patch\n{body}*** End Patch\n")

    def files(self, draft: Draft) -> list[NewFile]:
        now = datetime.fromtimestamp(draft.now / 1000).astimezone()
        name = f"{now:%Y/%m/%d/rollout-%Y-%m-%dT%H-%M-%S}-{draft.native_id}.jsonl"
        records = (each | {"ordinal": number} for number, each in enumerate(_records(draft)))
        path = self._indexed_path(draft.native_id) or self.source.roots()[0] / name
        return [NewFile(path, draft.lines(records))]

    def _indexed_path(self, thread: str) -> Path | None:
        """Return the file that Codex's index has for a thread, since it looks nowhere else."""
        roots = self.source.roots()
        query = {"paths": "SELECT rollout_path FROM live.threads WHERE id = :id"}
        for index in sorted(roots[0].parent.glob("state_*.sqlite"), key=os.path.getmtime)[-1:]:
            with suppress(sqlite3.Error), snapshot(str(index), lambda _: query, id=thread) as copy:
                for (name,) in copy.execute("SELECT * FROM paths"):
                    path = Path(str(name).removesuffix(".zst"))
                    if any(path.resolve().is_relative_to(root.resolve()) for root in roots):
                        return path
        return None


def script_operation(call: ToolCall) -> Operation | None:
    """Return the command that a script ran, if it called no other tool."""
    if call.tool != "exec" or not isinstance(call.arguments, str):
        return None
    runs = [each.target for each in command_effects(0, call.arguments) if each.action == "run"]
    is_all = len(runs) == 1 == call.arguments.count("tools.")
    return Operation("run", (runs[0],)) if is_all else None


def patch_operation(call: ToolCall) -> Operation | None:
    """Return what a patch did, if it added one file or changed one place."""
    patch = next(filter(None, map(mapping(call.arguments).get, PATCH_KEYS)), call.arguments)
    found = call.tool == "apply_patch" and isinstance(patch, str) and _PATCH.fullmatch(patch)
    if not found:
        return None
    lines = found[3].split("\n")[:-1]
    old, new = ("\n".join(line[1:] for line in lines if line[0] != other) for other in "+-")
    if found[1] == "Add":
        return Operation("write", (found[2], new + "\n"))
    return Operation("edit", (found[2], old, new))


def _prefixed(sign: str, text: str) -> str:
    lines = text.removesuffix("\n").split("\n") if text else []
    return "".join(f"{sign}{line}\n" for line in lines)


def _records(draft: Draft) -> Iterator[Record]:
    meta = {
        "id": draft.native_id,
        "session_id": draft.native_id,
        "timestamp": timestamp(draft.started_at),
        "cwd": draft.cwd,
        "originator": "agent-memory",
        "cli_version": "",
        "source": "cli",
        "history_mode": "paginated",
        "git": {"branch": draft.branch},
    }
    yield _record("session_meta", draft.now, meta)
    for steps in exchanges(draft.steps):
        turn = {"turn_id": new_uuid()}
        at = start_of(steps[0])
        yield _record("event_msg", at, {"type": "task_started", **turn})
        for step in steps:
            if isinstance(step, Message):
                yield from _message(step, turn | {"thread_id": draft.native_id})
            else:
                yield from map(_call, step)
                yield from map(_output, step)
            at = step.at if isinstance(step, Message) else step[-1].ended_at
        yield _record("event_msg", at, {"type": "task_complete", **turn})


def _message(message: Message, place: Record) -> Iterator[Record]:
    """Yield what the model is given of a message, and what the person is shown."""
    text, at = message.text, message.at
    is_reply = message.role == "assistant"
    block = {"type": "output_text" if is_reply else "input_text", "text": text}
    given = {"type": "message", "role": "assistant" if is_reply else "user", "content": [block]}
    if message.role == "summary":
        compacted = {"message": text, "replacement_history": [given]}
        yield marked(_record("compacted", at, compacted), message.marks)
    elif message.role == "note":
        yield marked(_record("response_item", at, given), message.marks)
    else:
        item = {
            "type": "AgentMessage" if is_reply else "UserMessage",
            "id": new_uuid(),
            "content": [{"type": "Text" if is_reply else "text", "text": text}],
        }
        shown = {"type": "item_completed", **place, "item": item, "completed_at_ms": at}
        yield _record("response_item", at, given)
        yield marked(_record("event_msg", at, shown), message.marks)


def _call(call: Call) -> Record:
    if isinstance(call.arguments, str):
        item = {"type": "custom_tool_call", "input": call.arguments}
    else:
        item = {"type": "function_call", "arguments": json_text(call.arguments)}
    item |= {"name": call.tool, "call_id": call.id}
    return marked(_record("response_item", call.at, item), call.marks)


def _output(call: Call) -> Record:
    kind = "custom_tool_call_output" if isinstance(call.arguments, str) else "function_call_output"
    item = {"type": kind, "call_id": call.id, "output": call.output}
    return marked(_record("response_item", call.ended_at, item), call.result_marks)


def _record(kind: str, at: int, payload: Record) -> Record:
    return {"timestamp": timestamp(at), "type": kind, "payload": payload}
