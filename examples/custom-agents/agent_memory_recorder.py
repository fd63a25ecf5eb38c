"""Records an app's conversations for Agent Memory. Copy this file: it has no dependencies.

    recorder = Recorder("support-bot", session="ticket-123")
    recorder.user("Where is my order?")
    recorder.tool_call("call-1", "find_order", {"number": 42})
    recorder.tool_result("call-1", "Shipped on Monday")
    recorder.assistant("It shipped on Monday.")

Each turn is appended to the session's file in Agent Memory's inbox, unredacted. A turn that cannot
be written is logged and lost: recording never raises into the app.
"""

import hashlib
import json
import logging
import os
import re
import sys
import uuid
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

log = logging.getLogger(__name__)


class Recorder:
    """Records one session. Give a turn an `id` if it may be recorded twice: it is stored once."""

    def __init__(
        self,
        agent: str,
        session: str | int,
        *,
        cwd: str | os.PathLike[str] = ".",
        title: str | None = None,
        branch: str | None = None,
        parent: str | int | None = None,
        inbox: str | os.PathLike[str] | None = None,
    ) -> None:
        """Choose the session's file, which is created with the first turn.

        `cwd` decides the project. For a sub-agent, `parent` is the session that started it.
        """
        if not re.fullmatch(r"[a-z][a-z0-9_-]{0,39}", agent):
            raise ValueError(f"{agent!r} is not 1 to 40 of a-z, 0-9, - and _, with a letter first")
        folder = Path(inbox).expanduser() if inbox else _store_folder() / "inbox"
        self.path = folder.absolute() / _file_name(agent, str(session))
        self._session = {
            "v": 1,
            "agent": agent,
            "session": str(session),
            "cwd": os.path.abspath(cwd),
            "title": title,
            "branch": branch,
            "parent": parent,
        }

    def user(self, text: str, id: str | None = None) -> None:
        """Record what the user said."""
        self._write("user", id, text=text)

    def assistant(self, text: str, id: str | None = None) -> None:
        """Record the assistant's reply."""
        self._write("assistant", id, text=text)

    def thinking(self, text: str, id: str | None = None) -> None:
        """Record the model's reasoning."""
        self._write("thinking", id, text=text)

    def context(self, text: str, id: str | None = None) -> None:
        """Record text that nobody said but a replay should show, such as a summary or an error."""
        self._write("context", id, text=text)

    def tool_call(self, id: str, tool: str, arguments: object = None) -> None:
        """Record a call of a tool. Pass the same `id` to `tool_result`."""
        self._write("tool_call", id, tool=tool, arguments=arguments)

    def tool_result(
        self,
        id: str,
        output: object,
        failed: bool = False,
        files: Iterable[str | os.PathLike[str]] = (),
    ) -> None:
        """Record the result of the call with this `id`, and the files that the call changed."""
        text = "" if output is None else str(output)
        self._write("tool_result", id, text=text, failed=bool(failed), files=list(files))

    def _write(self, kind: str, id: str | None, **fields: object) -> None:
        at = datetime.now(UTC).isoformat()
        id = uuid.uuid4().hex if id is None else id
        turn = {**self._session, "id": id, "kind": kind, "at": at, **fields}
        try:
            line = json.dumps({k: v for k, v in turn.items() if v is not None}, default=str)
            for folder in (self.path.parent.parent, self.path.parent):
                folder.mkdir(0o700, parents=True, exist_ok=True)
            # One appending write, so threads and processes may share a session.
            with open(self.path, "ab", opener=_open_owner_only) as file:
                file.write(line.encode() + b"\n")
        except Exception as error:  # a full disk, or arguments that JSON cannot hold
            log.warning("A turn was not recorded in %s: %s", self.path, error)


def _store_folder() -> Path:
    """Return the folder in which Agent Memory keeps its store."""
    if chosen := os.environ.get("AGENT_MEMORY_HOME"):
        return Path(chosen).expanduser()
    if sys.platform == "darwin":
        return Path("~/Library/Application Support/agent-memory").expanduser()
    return Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share", "agent-memory").expanduser()


def _file_name(agent: str, session: str) -> str:
    """Return a safe file name for a session.

    A session id may hold any character, so a hash tells apart ids that sanitize to the same name.
    """
    readable = re.sub(r"[^A-Za-z0-9_-]", "_", session)[:64]
    unique = hashlib.sha256(ascii((agent, session)).encode()).hexdigest()[:16]
    return f"{agent}-{readable}-{unique}.jsonl"


def _open_owner_only(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
