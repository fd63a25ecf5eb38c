"""The MCP server that the SDK runs for one agent session. It leaves the tools to `dispatcher`."""

from collections.abc import Awaitable, Callable
from typing import IO, TYPE_CHECKING, Any, cast

import anyio
from anyio import to_thread
from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from agent_memory import __version__
from agent_memory.connect.agent import NAME
from agent_memory.mcp.tool import Reply, Tool, ToolCall
from agent_memory.mcp.workspace import ClientRoots

if TYPE_CHECKING:  # the shared process loads nothing of the store
    from agent_memory.mcp.channel import Channel
    from agent_memory.mcp.dispatcher import SessionTools


def sdk_server(
    instructions: str | None,
    needs_roots: bool,
    listing: Callable[[], Awaitable[list[dict[str, Any]]]],
    run_call: Callable[[types.RequestId | None, ToolCall], Awaitable[Reply]],
) -> Server[Any]:
    """Return a server that gets its tools from `listing`, and its replies from `run_call`."""
    roots = ClientRoots(should_ask=needs_roots)

    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=list(map(types.Tool.model_validate, await listing())))

    async def call_tool(
        request: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        paths = await roots.paths(request.session)
        call = ToolCall(params.name, params.arguments or {}, params.meta, paths)
        reply = await run_call(request.request_id, call)
        content = types.TextContent(text=reply.text)
        return types.CallToolResult(content=[content], is_error=reply.is_error)

    return Server(
        NAME,
        version=__version__,
        instructions=instructions,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


async def serve_lines(server: Server[Any], lines: object) -> None:
    """Serve a stream until it ends. The SDK iterates over it, and awaits `write` and `flush`."""
    stream = cast(anyio.AsyncFile[str], lines)
    async with stdio_server(stream, stream) as (requests, replies):
        await server.run(requests, replies, server.create_initialization_options())


def build_server(tools: "SessionTools", instructions: str | None = None) -> Server[Any]:
    """Return a server for tools that are in this process."""
    one_at_a_time = anyio.CapacityLimiter(1)
    return sdk_server(
        instructions,
        tools.needs_roots,
        lambda: to_thread.run_sync(tools.listing),
        lambda _, call: to_thread.run_sync(tools.call, call, limiter=one_at_a_time),
    )


def run_server(server: Server[Any], channel: "Channel") -> None:
    """Serve the channel's requests in this process, until the client closes it."""
    anyio.run(serve_lines, server, anyio.wrap_file(cast(IO[str], channel)))


def tool_definition(tool: Tool) -> types.Tool:
    """Return a tool as MCP lists it."""
    return types.Tool.model_validate(tool.listing)
