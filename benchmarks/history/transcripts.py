"""Writes sessions as Claude Code and Codex do, with the bookkeeping that they put around a turn."""

import uuid
from abc import ABC, abstractmethod
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import orjson

START = datetime(2026, 1, 5, 9, tzinfo=UTC)

Record = dict[str, Any]

_USAGE = {
    "input_tokens": 12,
    "cache_creation_input_tokens": 2048,
    "cache_read_input_tokens": 31744,
    "output_tokens": 256,
}


class Transcript(ABC):
    """Records wait in memory until `flush` appends them to the file."""

    def __init__(self, home: Path, id: str, project: str = "shop", at: datetime = START) -> None:
        self.id, self.cwd = id, f"/home/dev/{project}"
        self.at = at  # of the next record
        self.path = home / self._place()
        self.size = 0
        self._lines: list[bytes] = []
        self._begin()

    @abstractmethod
    def prompt(self, text: str, image: str | None = None) -> None: ...

    @abstractmethod
    def reply(self, text: str) -> None: ...

    @abstractmethod
    def think(self, text: str, sealed: str) -> None: ...

    @abstractmethod
    def call(self, command: str, output: str) -> None: ...

    def flush(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab") as file:
            file.write(b"".join(self._lines))
        self._lines.clear()

    @abstractmethod
    def _place(self) -> str: ...

    @abstractmethod
    def _begin(self) -> None: ...

    def _write(self, record: Record) -> None:
        options = orjson.OPT_APPEND_NEWLINE | orjson.OPT_UTC_Z
        self._lines.append(orjson.dumps({"timestamp": self.at, **record}, option=options))
        self.size += len(self._lines[-1])
        self.at += timedelta(seconds=1)

    def _new_id(self) -> str:
        """One for each record."""
        return str(uuid.uuid5(uuid.NAMESPACE_OID, f"{self.id}/{self.size}"))


class ClaudeTranscript(Transcript):
    def prompt(self, text: str, image: str | None = None) -> None:
        content: list[Record] = [{"type": "text", "text": text}]
        if image:
            source = {"type": "base64", "media_type": "image/png", "data": image}
            content.append({"type": "image", "source": source})
        self._record("user", {"content": content}, permissionMode="default")

    def reply(self, text: str) -> None:
        self._assistant({"type": "text", "text": text})

    def think(self, text: str, sealed: str) -> None:
        self._assistant({"type": "thinking", "thinking": text, "signature": sealed})

    def call(self, command: str, output: str) -> None:
        id = f"toolu_{self._new_id()}"
        self._assistant(
            {"type": "tool_use", "id": id, "name": "Bash", "input": {"command": command}}
        )
        result = {"type": "tool_result", "tool_use_id": id, "content": output}
        again = {"stdout": output, "stderr": "", "interrupted": False}
        self._record("user", {"content": [result]}, toolUseResult=again)

    def _place(self) -> str:
        return f".claude/projects/{self.cwd.replace('/', '-')}/{self.id}.jsonl"

    def _begin(self) -> None:
        self._last: str | None = None

    def _assistant(self, block: Record) -> None:
        id = self._new_id()
        message = {"id": f"msg_{id}", "model": "claude", "content": [block], "usage": _USAGE}
        self._record("assistant", message, requestId=f"req_{id}")

    def _record(self, role: str, message: Record, **more: object) -> None:
        parent, self._last = self._last, self._new_id()
        chain = {"uuid": self._last, "parentUuid": parent, "isSidechain": False}
        place = {"sessionId": self.id, "cwd": self.cwd, "gitBranch": "main", "version": "2.1.0"}
        self._write({"type": role, **chain, **place, "message": {"role": role, **message}, **more})


class CodexTranscript(Transcript):
    def prompt(self, text: str, image: str | None = None) -> None:
        turn = self._new_id()
        self._event("task_started", turn_id=turn)
        context = {"turn_id": turn, "cwd": self.cwd, "model": "gpt", "approval_policy": "never"}
        self._write({"type": "turn_context", "payload": context})
        self._item("message", role="user", content=[{"type": "input_text", "text": text}])
        images = [f"data:image/png;base64,{image}"] if image else []
        self._event("user_message", message=text, images=images)

    def reply(self, text: str) -> None:
        self._event("agent_message", message=text)
        self._item("message", role="assistant", content=[{"type": "output_text", "text": text}])
        self._count_tokens()

    def think(self, text: str, sealed: str) -> None:
        self._event("agent_reasoning", text=text)
        summary = [{"type": "summary_text", "text": text}]
        self._item("reasoning", summary=summary, encrypted_content=sealed)

    def call(self, command: str, output: str) -> None:
        id, arguments = f"call_{self._new_id()}", orjson.dumps({"cmd": command}).decode()
        self._item("function_call", name="exec_command", arguments=arguments, call_id=id)
        self._count_tokens()
        self._item("function_call_output", call_id=id, output=output)

    def _place(self) -> str:
        return f".codex/sessions/{self.at:%Y/%m/%d/rollout-%Y-%m-%dT%H-%M-%S}-{self.id}.jsonl"

    def _begin(self) -> None:
        meta = {"id": self.id, "cwd": self.cwd, "source": "cli", "git": {"branch": "main"}}
        self._write({"type": "session_meta", "payload": meta})

    def _count_tokens(self) -> None:
        self._event("token_count", info={"total_token_usage": _USAGE, "last_token_usage": _USAGE})

    def _event(self, form: str, **payload: object) -> None:
        self._write({"type": "event_msg", "payload": {"type": form, **payload}})

    def _item(self, form: str, **payload: object) -> None:
        self._write({"type": "response_item", "payload": {"type": form, **payload}})
