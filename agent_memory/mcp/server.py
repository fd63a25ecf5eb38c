"""The MCP server that the SDK runs, and the dispatcher that runs its tools."""

from collections import defaultdict
from collections.abc import Sequence
from typing import IO, Any, cast

import anyio
from anyio import to_thread
from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from agent_memory import __version__
from agent_memory.app.stores import open_store
from agent_memory.connect.agent import NAME
from agent_memory.core.config import Config
from agent_memory.core.errors import UserError
from agent_memory.core.failures import EXPECTED_ERRORS, error_message
from agent_memory.core.home import Home
from agent_memory.mcp.callers import Callers
from agent_memory.mcp.channel import Channel
from agent_memory.mcp.profiles import PROFILES, offered_tools
from agent_memory.mcp.tool import Tool, ToolContext, within_limit
from agent_memory.mcp.workspace import ClientRoots
from agent_memory.store.context import StoreContext
from agent_memory.store.privacy import REMOTE_CLIENT


def run_server(server: Server[Any], channel: Channel) -> None:
    """Serve the channel's requests until the client closes it."""

    async def main() -> None:
        stream = anyio.wrap_file(cast(IO[str], channel))  # it has the methods that the SDK calls
        async with stdio_server(stream, stream) as (requests, replies):
            await server.run(requests, replies, server.create_initialization_options())

    anyio.run(main)


def build_server(
    home: Home,
    runtime: str | None,
    profile: str,
    identity: str | None = None,
    instructions: str | None = None,
) -> Server[Any]:
    """Return an MCP server with a profile's tools, for the agent that `runtime` names."""
    store = open_store(home, Config(), REMOTE_CLIENT)  # each call brings its config and its caller
    store.shares_model = True  # every agent session has a server of its own
    dispatcher = ToolDispatcher(store, runtime, PROFILES[profile], identity, keeps_leases=True)
    one_at_a_time = anyio.CapacityLimiter(1)  # calls share one database connection
    roots = ClientRoots()

    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=list(map(tool_definition, offered_tools(profile, home))))

    async def call_tool(
        request: ServerRequestContext[Any], call: types.CallToolRequestParams
    ) -> types.CallToolResult:
        workspace = await roots.workspace(request.session)
        return await to_thread.run_sync(dispatcher.call, call, workspace, limiter=one_at_a_time)

    return Server(
        NAME,
        version=__version__,
        instructions=instructions,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def tool_definition(tool: Tool) -> types.Tool:
    """Return a tool as MCP lists it."""
    return types.Tool.model_validate(tool.listing)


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

    def call(
        self, call: types.CallToolRequestParams, workspace: str | None = None
    ) -> types.CallToolResult:
        """Run one tool call. An expected error becomes a result that is marked as an error."""
        store = self._store
        try:
            tool = self._tools.get(call.name)
            if not tool:
                raise UserError(f"No such tool. There are: {', '.join(self._tools)}.")
            arguments = tool.validate(call.arguments or {})
            caller = self._callers.identify(call, workspace)
            context = ToolContext(store, caller, self._seen[caller.session])
            text = tool.run(context, arguments)
            if self._keeps_leases:
                self._callers.keep_leases(caller)
        except EXPECTED_ERRORS as error:
            return _result(error_message(error, store.home), is_error=True)
        return _result(text, is_error=False)


def _result(text: str, is_error: bool) -> types.CallToolResult:
    content = types.TextContent(text=within_limit(text))
    return types.CallToolResult(content=[content], is_error=is_error)
