"""Runs the MCP server on standard input and output: first the handshake, and then the SDK."""

import os
from contextlib import suppress

from agent_memory.app.startup import finish_interrupted_removals
from agent_memory.core.home import Home
from agent_memory.mcp.channel import claim_standard_streams
from agent_memory.mcp.handshake import Handshake
from agent_memory.mcp.instructions import instructions_for
from agent_memory.mcp.profiles import offered_tools


def serve(home: Home, runtime: str | None, profile: str, identity: str | None) -> None:
    """Serve a profile's tools until standard input closes."""
    channel = claim_standard_streams()
    instructions = instructions_for(home, runtime, profile, identity)
    Handshake(channel, instructions, offered_tools(profile, home)).run()
    finish_interrupted_removals(home)
    if channel.has_ended:
        return
    from agent_memory.mcp.dispatcher import SessionTools  # the handshake does not wait for these
    from agent_memory.mcp.relay import relay

    tools = SessionTools(home, runtime, profile, identity)
    if not relay(channel, tools, instructions, home.sockets):  # as in a sandbox
        from agent_memory.mcp.server import build_server, run_server  # this takes about a second

        run_server(build_server(tools, instructions), channel)


def enter_workspace(named: str | None) -> None:
    """Change to the workspace that the command line names.

    Anything but an existing folder is ignored: an editor with no folder open may pass its
    placeholder as it is, or an empty string.
    """
    folder = os.path.expanduser(named or "")
    if os.path.isabs(folder):
        with suppress(OSError):
            os.chdir(folder)
