"""Runs one agent session's tool calls, in the process that the agent started.

So each call has that session's folder, environment, parent process and sandbox, wherever the SDK
runs. Nothing here imports the SDK.
"""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any

from agent_memory.app.stores import open_store
from agent_memory.core.config import Config, load_config
from agent_memory.core.errors import UserError
from agent_memory.core.failures import EXPECTED_ERRORS, error_message
from agent_memory.core.home import Home
from agent_memory.mcp.callers import Callers
from agent_memory.mcp.definitions import SEARCH
from agent_memory.mcp.profiles import PROFILES, offered_tools
from agent_memory.mcp.tool import Reply, Tool, ToolCall, ToolContext, within_limit
from agent_memory.store.context import StoreContext
from agent_memory.store.privacy import REMOTE_CLIENT


class SessionTools:
    """A profile's tools on this machine's store, for the agent that `runtime` names."""

    def __init__(
        self, home: Home, runtime: str | None, profile: str, identity: str | None = None
    ) -> None:
        self._profile = profile
        self._store = open_store(home, Config(), REMOTE_CLIENT)  # until a call brings both
        self._store.shares_model = True  # every agent session has a server of its own
        self._dispatcher = ToolDispatcher(
            self._store, runtime, PROFILES[profile], identity, keeps_leases=True
        )
        # Cursor starts a server from its user-level settings in the home folder.
        self.needs_roots = os.getcwd() in ("/", os.path.realpath(os.path.expanduser("~")))

    def listing(self) -> list[dict[str, Any]]:
        """Return the tools as JSON, as `tools/list` gives them."""
        return [tool.listing for tool in offered_tools(self._profile, self._store.home)]

    def call(self, call: ToolCall) -> Reply:
        """Run a call. Calls share one database connection, so they must take turns."""
        return self._dispatcher.call(call)

    def prepare(self, name: object, arguments: object) -> None:
        """Load what a call will need, while the SDK is loading. Nothing has checked it yet."""
        if name == SEARCH.name and isinstance(arguments, dict):
            is_of_messages = arguments.get("query") and arguments.get("in") != "tools"
            if is_of_messages and arguments.get("mode") != "keyword":
                self._prepare_model()
            import_module("agent_memory.mcp.history")

    def _prepare_model(self) -> None:
        from agent_memory.recall.service import SearchService

        with suppress(*EXPECTED_ERRORS):  # the call will report it
            self._store.serve(load_config(self._store.home.config), REMOTE_CLIENT)
            SearchService(self._store).prepare_model()


class ToolDispatcher:
    """Runs the tool calls of the one agent that started this server."""

    def __init__(
        self,
        store: StoreContext,
        runtime: str | None,
        tools: Sequence[Tool],
        identity: str | None = None,
        keeps_leases: bool = False,
    ) -> None:
        self._store = store
        self._callers = Callers(store, runtime, identity)
        self._keeps_leases = keeps_leases
        self._tools = {tool.name: tool for tool in tools}
        # For each session, the version of each memory that it has read.
        self._seen: dict[str | None, dict[str, int]] = defaultdict(dict)

    def call(self, call: ToolCall) -> Reply:
        """Run one tool call. An expected error becomes a reply that is marked as an error."""
        store = self._store
        try:
            tool = self._tools.get(call.name)
            if not tool:
                raise UserError(f"No such tool. There are: {', '.join(self._tools)}.")
            arguments = tool.validate(call.arguments)
            caller = self._callers.identify(call)
            context = ToolContext(store, caller, self._seen[caller.session])
            text = tool.run(context, arguments)
            if self._keeps_leases:
                self._callers.keep_leases(caller)
        except EXPECTED_ERRORS as error:
            return Reply(within_limit(error_message(error, store.home)), is_error=True)
        return Reply(within_limit(text), is_error=False)
