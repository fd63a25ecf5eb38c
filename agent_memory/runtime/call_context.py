"""Before a call of one of our tools, a hook notes which session is making it, and where.

A server's environment names at best the session that started it. The stamp goes beside the call
and not in it: some agents refuse rewritten input, and others take it as a grant of permission.
"""

import json
import os
import time

from agent_memory.runtime.processes import Host
from agent_memory.runtime.state_file import LockedJsonFile, drop_old, file_name

CALL_CONTEXT_FOLDER = "stamps"
_KEPT_SECONDS = 86400  # the person may be slow to allow a call


class CallContexts(LockedJsonFile):
    """Those for one call from one agent's process, which may have several sessions."""

    def __init__(self, folder: str, tool: str, arguments: object) -> None:
        call = json.dumps([Host().pid, tool, arguments], sort_keys=True)
        super().__init__(os.path.join(folder, CALL_CONTEXT_FOLDER), file_name(call))

    def leave(self, session: str, directory: str) -> None:
        with self:
            self._facts[session] = (time.time(), directory)
        drop_old(os.path.dirname(self.path), _KEPT_SECONDS)

    def take(self, known: str | None) -> tuple[str, str] | None:
        """The session and its directory: the known one if it has made this call, else the last.

        An earlier stamp may be that of a call that was never allowed, in a session that is over.
        """
        if not self.exists():
            return None
        with self:
            if not (stamps := self._facts):
                return None
            session = known if known and known in stamps else max(stamps, key=stamps.__getitem__)
            return session, stamps.pop(session)[1]
