"""Finds the folder that an editor has open, when it starts the MCP server somewhere else.

Cursor starts a server from its user-level settings in the home folder, for every workspace.
"""

import os
from urllib.parse import unquote, urlsplit

import anyio
from mcp import MCPError, types
from mcp.server.session import ServerSession
from pydantic import ValidationError

ROOTS_SECONDS = 2.0


class ClientRoots:
    """Asks the client for its workspace, if the server was started in no project's folder."""

    def __init__(self) -> None:
        self._should_ask = os.getcwd() in ("/", os.path.realpath(os.path.expanduser("~")))

    async def workspace(self, session: ServerSession) -> str | None:
        """Return the first of the client's roots that is a folder on this machine."""
        has_roots = session.client_capabilities and session.client_capabilities.roots is not None
        if not (self._should_ask and has_roots and session.can_send_request):
            return None
        try:
            with anyio.fail_after(ROOTS_SECONDS):
                reply = await session.send_request(types.ListRootsRequest(), types.ListRootsResult)
        except (MCPError, TimeoutError, ValidationError):
            self._should_ask = False  # or every call might wait
            return None
        paths = (unquote(urlsplit(str(root.uri)).path) for root in reply.roots)
        return next((os.path.realpath(path) for path in paths if os.path.isdir(path)), None)
