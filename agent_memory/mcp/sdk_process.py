"""The process that runs the SDK for all the MCP servers of a store, since it takes 40 MB to load.

It opens no store and runs no tool, and it ends with its last connection. See `sdk_sessions`.
"""

import gc
import socket

import anyio
from pydantic import BaseModel

from agent_memory.runtime.shared_process import Listener


def main() -> None:
    """Load the SDK, and serve the socket that is our standard input."""
    # The SDK defines hundreds of models, and a tool server uses a few. Each is built at first use.
    BaseModel.model_config["defer_build"] = True
    gc.disable()
    from agent_memory.mcp.sdk_sessions import serve

    gc.freeze()  # so that no collection goes through what was imported
    gc.enable()
    anyio.run(serve, Listener(socket.socket(fileno=0)))


if __name__ == "__main__":
    main()
