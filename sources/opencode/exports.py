"""Words a session as the document that OpenCode exports and imports, in V1's form or V2's."""

import secrets
from collections.abc import Iterator

from sources.lines import Record
from sources.restore_marks import FIELD
from sources.writing import Call, Draft, Message, Step, marks_of, start_of, timestamp

_AGENT = "build"
_NO_USAGE = {
    "cost": 0,
    "tokens": {"input": 0, "output": 0, "reasoning": 0, "cache": {"read": 0, "write": 0}},
}


class Export:
    """Makes the document for one session. `model` is a provider's id and a model's."""

    def __init__(self, draft: Draft, model: tuple[str, str]) -> None:
        self._draft = draft
        self._provider, self._model = model
        # Ids must ascend, and come before those that OpenCode makes from the time, 4096 to a ms.
        self._last_id = draft.now * 4096 - 4 * sum(map(_size, draft.steps))
        self._last_at = 0
        self._prompt_id = ""

    def v1(self) -> Record:
        """Return the document for `opencode import`."""
        info = self._info() | {"slug": "restored", "directory": self._draft.cwd, "version": ""}
        messages = [m for step, marks in self._steps() for m in self._v1_messages(step, marks)]
        return {"info": info, "messages": messages}

    def v2(self) -> Record:
        """Return the document for `opencode session import`."""
        info = self._info() | {"location": {"directory": self._draft.cwd}}
        messages = [self._v2_message(step) | {"metadata": marks} for step, marks in self._steps()]
        return {"info": info, "messages": messages}

    def _info(self) -> Record:
        draft = self._draft
        return _NO_USAGE | {
            "id": draft.native_id,
            "projectID": "global",  # the import replaces it
            "title": draft.title or f"New session - {timestamp(draft.started_at)}",
            "time": {"created": draft.started_at, "updated": draft.now},
        }

    def _steps(self) -> Iterator[tuple[Step, Record]]:
        """Yield each step with the metadata that holds its marks."""
        steps = self._draft.steps
        records = ({FIELD: {"turns": marks_of(step)}} for step in steps)
        return zip(steps, self._draft.with_marks(records), strict=True)

    def _id(self, prefix: str) -> str:
        self._last_id += 1
        return f"{prefix}_{self._last_id % 2**48:012x}{secrets.token_hex(7)}"

    def _time(self, step: Step) -> int:
        """Return a message's time. Messages are ordered by it, so it never goes back."""
        self._last_at = max(self._last_at, start_of(step))
        return self._last_at

    def _v1_messages(self, step: Step, metadata: Record) -> Iterator[Record]:
        at = self._time(step)
        if not isinstance(step, Message):
            parts = [_v1_tool(call) for call in step]
            parts[0]["state"]["metadata"] = metadata
            yield self._v1_reply(at, parts, finish="tool-calls")
            return
        text = {"type": "text", "text": step.text, "metadata": metadata}
        if step.role == "assistant":
            yield self._v1_reply(at, [text], finish="stop")
        elif step.role == "summary":
            yield self._v1_prompt(at, {"type": "compaction", "auto": False})
            yield self._v1_reply(at, [text], finish="stop", summary=True)
        else:
            yield self._v1_prompt(at, text | {"synthetic": step.role == "note"})

    def _v1_prompt(self, at: int, part: Record) -> Record:
        model = {"providerID": self._provider, "modelID": self._model}
        message = self._v1_message(
            {"role": "user", "time": {"created": at}, "model": model}, [part]
        )
        self._prompt_id = message["info"]["id"]
        return message

    def _v1_reply(self, at: int, parts: list[Record], **more: object) -> Record:
        info = {
            "role": "assistant",
            "time": {"created": at, "completed": at},
            "parentID": self._prompt_id,
            "providerID": self._provider,
            "modelID": self._model,
            "mode": _AGENT,
            "path": {"cwd": self._draft.cwd, "root": self._draft.cwd},
        }
        return self._v1_message(info | _NO_USAGE | more, parts)

    def _v1_message(self, info: Record, parts: list[Record]) -> Record:
        id, session = self._id("msg"), {"sessionID": self._draft.native_id}
        return {
            "info": info | session | {"id": id, "agent": _AGENT},
            "parts": [part | session | {"id": self._id("prt"), "messageID": id} for part in parts],
        }

    def _v2_message(self, step: Step) -> Record:
        at = self._time(step)
        message: Record = {"id": self._id("msg"), "time": {"created": at}}
        if not isinstance(step, Message):
            reply = {"content": [_v2_tool(call) for call in step], "finish": "tool-calls"}
        elif step.role == "assistant":
            reply = {"content": [{"type": "text", "text": step.text}], "finish": "stop"}
        elif step.role == "summary":
            done = {"status": "completed", "reason": "manual", "summary": step.text}
            return message | done | {"type": "compaction"}
        else:
            kind = "user" if step.role == "user" else "synthetic"
            return message | {"type": kind, "text": step.text}
        message["time"]["completed"] = at
        model = {"providerID": self._provider, "id": self._model}
        return message | reply | {"type": "assistant", "agent": _AGENT, "model": model}


def _size(step: Step) -> int:
    return 1 if isinstance(step, Message) else len(step)


def _v1_tool(call: Call) -> Record:
    state = {
        "input": call.arguments,
        "metadata": {},
        "time": {"start": call.at, "end": call.ended_at},
    }
    if call.failed:
        state |= {"status": "error", "error": call.output}
    else:
        state |= {"status": "completed", "output": call.output, "title": call.tool}
    return {"type": "tool", "tool": call.tool, "callID": call.id, "state": state}


def _v2_tool(call: Call) -> Record:
    state = {"input": call.arguments}
    if call.failed:
        state |= {"status": "error", "error": {"type": "tool.execution", "message": call.output}}
    else:
        state |= {"status": "completed", "content": [{"type": "text", "text": call.output}]}
    time = {"created": call.at, "completed": call.ended_at}
    return {"type": "tool", "id": call.id, "name": call.tool, "state": state, "time": time}
