"""Tells the MCP server which session is calling a tool, and from which directory.

The server's environment names at best the session that started it, so a hook records each call
before it is made. The record is a file, and not an extra argument, because some agents refuse
rewritten input and others take it as a grant of permission.
"""

import json
import os
import time

from agent_memory.core import store_files
from agent_memory.runtime.processes import AgentProcess
from agent_memory.runtime.state_file import LockedJsonFile, delete_old_files, hashed_name

_KEPT_SECONDS = 86400  # the person may be slow to allow a call


class CallContexts(LockedJsonFile):
    """The sessions of one agent process that are about to make the same tool call."""

    def __init__(self, folder: str, tool: str, arguments: object) -> None:
        call = json.dumps([AgentProcess().pid, tool, arguments], sort_keys=True)
        super().__init__(os.path.join(folder, store_files.CALL_CONTEXTS), hashed_name(call))

    def record(self, session: str, directory: str) -> None:
        """Record that a session is about to make this call."""
        with self:
            self._data[session] = (time.time(), directory)
        delete_old_files(os.path.dirname(self.path), _KEPT_SECONDS)

    def take(self, known: str | None) -> tuple[str, str] | None:
        """Remove and return the calling session and its directory, if any was recorded.

        The `known` session wins if it made this call. Otherwise the latest does, since an earlier
        record may be of a call that was never allowed, in a session that is over.
        """
        if not self.exists():
            return None
        try:
            with self:
                calls = self._data
                if not calls:
                    return None
                session = known if known and known in calls else max(calls, key=calls.__getitem__)
                _, directory = calls.pop(session)
                return session, directory
        except OSError:  # a sandbox lets the server read the store, but not write in it
            return None
