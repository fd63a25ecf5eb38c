"""Converts V1's messages to V2's shape as OpenCode's own upgrade does, so both give one replay."""

from dataclasses import replace

from sources.lines import Record
from sources.opencode.history import Message
from sources.recorder import Recorder
from sources.values import block_texts, mapping, sequence

_BOOKKEEPING = ("agent", "patch", "retry", "snapshot", "step-finish", "step-start", "subtask")
_CONTENT = ("compaction", "file", "reasoning", "text", "tool")


class Upgrade:
    """Converts a session's V1 messages, which it takes in order."""

    def __init__(self, out: Recorder) -> None:
        self._out = out
        self._compacted_at: int | None = None

    def __call__(self, message: Message) -> Message:
        for part in message.parts:
            if part and part.get("type") not in _CONTENT + _BOOKKEEPING:
                self._out.unknown(part.get("type"))
        role = message.data.get("role")
        if role == "user":
            return self._prompt(message)
        if role == "assistant":
            return self._reply(message)
        return replace(message, type=role, parts=[])

    def _prompt(self, message: Message) -> Message:
        if _of_type(message, "compaction"):
            self._compacted_at = message.created
        texts = [part for part in _of_type(message, "text") if not part.get("ignored")]
        typed = [part for part in texts if not part.get("synthetic")]
        files = _of_type(message, "file")
        data = {"text": "\n\n".join(part["text"] for part in typed or texts), "files": files}
        return replace(message, type="user" if typed or files else "synthetic", data=data, parts=[])

    def _reply(self, message: Message) -> Message:
        old = message.data
        if old.get("summary") is True:
            # V2 has one message for the request and the summary, with the time of the request.
            created = self._compacted_at or message.created
            self._compacted_at = None
            status = "completed" if mapping(old.get("time")).get("completed") else "running"
            summary = "\n\n".join(block_texts(_of_type(message, "text")))
            data: Record = {"summary": summary, "status": status}
            return replace(message, type="compaction", created=created, data=data, parts=[])
        data = {"time": old.get("time")}
        if error := mapping(old.get("error")):
            data["error"] = {
                "message": mapping(error.get("data")).get("message", error.get("name"))
            }
        content = _of_type(message, "reasoning", "text", "tool")
        parts = [_tool(part) if part["type"] == "tool" else part for part in content]
        return replace(message, type="assistant", data=data, parts=parts)


def _of_type(message: Message, *types: str) -> list[Record]:
    return [part for part in message.parts if part.get("type") in types]


def _tool(part: Record) -> Record:
    state = mapping(part.get("state"))
    # A command that was interrupted has its output only in the metadata.
    output = state.get("output", mapping(state.get("metadata")).get("output"))
    content = [output, *sequence(state.get("attachments"))]
    state = state | {"content": content, "error": {"message": state.get("error")}}
    return {"type": "tool", "id": part.get("callID"), "name": part.get("tool"), "state": state}
