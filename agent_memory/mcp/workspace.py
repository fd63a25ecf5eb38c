"""Finds the folder that an editor has open, when it starts the MCP server somewhere else.

Cursor starts a server from its user-level settings in the home folder, for every workspace.
"""

from urllib.parse import unquote, urlsplit

import anyio
from mcp import MCPError, types
from mcp.server.session import ServerSession
from pydantic import ValidationError

ROOTS_SECONDS = 2.0


class ClientRoots:
    """Asks the client for its workspace."""

    def __init__(self, should_ask: bool) -> None:
        self._should_ask = should_ask

    async def paths(self, session: ServerSession) -> list[str]:
        """Return the paths of the client's roots, which may not exist on this machine."""
        has_roots = session.client_capabilities and session.client_capabilities.roots is not None
        if not (self._should_ask and has_roots and session.can_send_request):
            return []
        try:
            with anyio.fail_after(ROOTS_SECONDS):
                reply = await session.send_request(types.ListRootsRequest(), types.ListRootsResult)
        except (MCPError, TimeoutError, ValidationError):
            self._should_ask = False  # or every call might wait
            return []
        return [unquote(urlsplit(str(root.uri)).path) for root in reply.roots]
