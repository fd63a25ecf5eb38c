"""Writes a session as a Copilot CLI log of events."""

from collections.abc import Iterator
from typing import ClassVar

from sources.common_tools import ToolTable
from sources.file_writer import FileWriter
from sources.lines import Record
from sources.writing import Call, Draft, Message, NewFile, json_text, marked, new_uuid, timestamp


class CopilotWriter(FileWriter):
    """Writes `session-state/<id>/events.jsonl`, and `workspace.yaml` beside it."""

    context_tokens = 128_000
    largest_context_tokens = 400_000
    tools: ClassVar[ToolTable] = {
        "run": ("bash", "command"),
        "read": ("view", "path"),
        "write": ("create", "path", "file_text"),
        "edit": ("edit", "path", "old_str", "new_str"),
    }
    summary_start = ("<overview>",)
    is_summary_start_unique = False

    def files(self, draft: Draft) -> list[NewFile]:
        folder = self.source.roots()[0] / draft.native_id
        workspace = {
            "id": draft.native_id,
            "cwd": draft.cwd,
            "branch": draft.branch,
            "name": draft.title,
            "created_at": timestamp(draft.started_at),
            "updated_at": timestamp(draft.now),
        }
        yaml = (
            f"{key}: {json_text(value)}\n".encode() for key, value in workspace.items() if value
        )
        return [
            NewFile(folder / "events.jsonl", draft.lines(_chained(_events(draft)))),
            NewFile(folder / "workspace.yaml", yaml),
        ]


def _chained(events: Iterator[Record]) -> Iterator[Record]:
    parent = None
    for event in events:
        event["id"], event["parentId"] = new_uuid(), parent
        parent = event["id"]
        yield event


def _events(draft: Draft) -> Iterator[Record]:
    start = {
        "sessionId": draft.native_id,
        "version": 1,
        "producer": "agent-memory",
        "copilotVersion": "",
        "startTime": timestamp(draft.started_at),
        "context": {"cwd": draft.cwd} | ({"branch": draft.branch} if draft.branch else {}),
    }
    yield _event("session.start", draft.started_at, start, [])
    for step in draft.steps:
        if isinstance(step, Message):
            yield _message(step)
        else:
            yield from _calls(step)


def _message(message: Message) -> Record:
    data: Record = {"content": message.text}
    if message.role == "assistant":
        kind, data["messageId"] = "assistant.message", new_uuid()
    elif message.role == "summary":
        kind = "session.compaction_complete"
        data = {"success": True, "summaryContent": message.text}
    else:
        kind = "user.message"
        if message.role == "note":
            data["source"] = "system"
    return _event(kind, message.at, data, message.marks)


def _calls(calls: list[Call]) -> Iterator[Record]:
    requests = [
        {"toolCallId": call.id, "name": call.tool, "arguments": call.arguments, "type": "function"}
        for call in calls
    ]
    reply = {"messageId": new_uuid(), "content": "", "toolRequests": requests}
    yield _event("assistant.message", calls[0].at, reply, [m for call in calls for m in call.marks])
    for call in calls:
        start = {"toolCallId": call.id, "toolName": call.tool, "arguments": call.arguments}
        yield _event("tool.execution_start", call.at, start, [])
        end: Record = {"toolCallId": call.id, "success": not call.failed}
        if call.failed:
            end["error"] = {"message": call.output}
        else:
            end["result"] = {"content": call.output}
        yield _event("tool.execution_complete", call.ended_at, end, call.result_marks)


def _event(kind: str, at: int, data: Record, marks: list[Record]) -> Record:
    return marked({"type": kind, "data": data, "timestamp": timestamp(at)}, marks)
