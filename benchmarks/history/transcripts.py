"""Writes transcripts as Claude Code and Codex do, with their bookkeeping around each turn."""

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
    """One session's transcript. Records wait in memory until `flush` appends them to the file."""

    def __init__(self, home: Path, id: str, project: str = "shop", at: datetime = START) -> None:
        self.id = id
        self.cwd = f"/home/dev/{project}"
        self.at = at  # of the next record
        self.path = home / self._relative_path()
        self.size = 0
        self._lines: list[bytes] = []
        self._begin()

    @abstractmethod
    def prompt(self, text: str, image: str | None = None) -> None:
        """Add a user's prompt, with an optional base64 image."""

    @abstractmethod
    def reply(self, text: str) -> None:
        """Add an assistant's reply."""

    @abstractmethod
    def think(self, text: str, signature: str) -> None:
        """Add reasoning, with the opaque signature or encrypted form that accompanies it."""

    @abstractmethod
    def call(self, command: str, output: str) -> None:
        """Add a shell tool call and its result."""

    def flush(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab") as file:
            file.write(b"".join(self._lines))
        self._lines.clear()

    @abstractmethod
    def _relative_path(self) -> str:
        """Return the path of the transcript within the home."""

    @abstractmethod
    def _begin(self) -> None:
        """Set up the state, and add any records, that a new session starts with."""

    def _write(self, record: Record) -> None:
        options = orjson.OPT_APPEND_NEWLINE | orjson.OPT_UTC_Z
        self._lines.append(orjson.dumps({"timestamp": self.at, **record}, option=options))
        self.size += len(self._lines[-1])
        self.at += timedelta(seconds=1)

    def _new_id(self) -> str:
        """Return a repeatable id that is unique to the next record."""
        return str(uuid.uuid5(uuid.NAMESPACE_OID, f"{self.id}/{self.size}"))


class ClaudeTranscript(Transcript):
    """A transcript in Claude Code's format."""

    def prompt(self, text: str, image: str | None = None) -> None:
        content: list[Record] = [{"type": "text", "text": text}]
        if image:
            source = {"type": "base64", "media_type": "image/png", "data": image}
            content.append({"type": "image", "source": source})
        self._record("user", {"content": content}, permissionMode="default")

    def reply(self, text: str) -> None:
        self._assistant({"type": "text", "text": text})

    def think(self, text: str, signature: str) -> None:
        self._assistant({"type": "thinking", "thinking": text, "signature": signature})

    def call(self, command: str, output: str) -> None:
        id = f"toolu_{self._new_id()}"
        self._assistant(
            {"type": "tool_use", "id": id, "name": "Bash", "input": {"command": command}}
        )
        result = {"type": "tool_result", "tool_use_id": id, "content": output}
        duplicate = {"stdout": output, "stderr": "", "interrupted": False}
        self._record("user", {"content": [result]}, toolUseResult=duplicate)

    def edit(self, path: str, old: str, new: str) -> None:
        """Add a call to the edit tool, and its result."""
        id = f"toolu_{self._new_id()}"
        arguments = {"file_path": path, "old_string": old, "new_string": new}
        self._assistant({"type": "tool_use", "id": id, "name": "Edit", "input": arguments})
        result = {"type": "tool_result", "tool_use_id": id, "content": "The file was updated."}
        self._record("user", {"content": [result]})

    def _relative_path(self) -> str:
        return f".claude/projects/{self.cwd.replace('/', '-')}/{self.id}.jsonl"

    def _begin(self) -> None:
        self._last: str | None = None

    def _assistant(self, block: Record) -> None:
        id = self._new_id()
        message = {"id": f"msg_{id}", "model": "claude", "content": [block], "usage": _USAGE}
        self._record("assistant", message, requestId=f"req_{id}")

    def _record(self, role: str, message: Record, **fields: object) -> None:
        parent = self._last
        self._last = self._new_id()
        chain = {"uuid": self._last, "parentUuid": parent, "isSidechain": False}
        session = {"sessionId": self.id, "cwd": self.cwd, "gitBranch": "main", "version": "2.1.0"}
        self._write(
            {"type": role, **chain, **session, "message": {"role": role, **message}, **fields}
        )


class CodexTranscript(Transcript):
    """A transcript in Codex's rollout format."""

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
        self._write_token_count()

    def think(self, text: str, signature: str) -> None:
        self._event("agent_reasoning", text=text)
        summary = [{"type": "summary_text", "text": text}]
        self._item("reasoning", summary=summary, encrypted_content=signature)

    def call(self, command: str, output: str) -> None:
        id = f"call_{self._new_id()}"
        arguments = orjson.dumps({"cmd": command}).decode()
        self._item("function_call", name="exec_command", arguments=arguments, call_id=id)
        self._write_token_count()
        self._item("function_call_output", call_id=id, output=output)

    def _relative_path(self) -> str:
        return f".codex/sessions/{self.at:%Y/%m/%d/rollout-%Y-%m-%dT%H-%M-%S}-{self.id}.jsonl"

    def _begin(self) -> None:
        meta = {"id": self.id, "cwd": self.cwd, "source": "cli", "git": {"branch": "main"}}
        self._write({"type": "session_meta", "payload": meta})

    def _write_token_count(self) -> None:
        self._event("token_count", info={"total_token_usage": _USAGE, "last_token_usage": _USAGE})

    def _event(self, type: str, **payload: object) -> None:
        self._write({"type": "event_msg", "payload": {"type": type, **payload}})

    def _item(self, type: str, **payload: object) -> None:
        self._write({"type": "response_item", "payload": {"type": type, **payload}})
