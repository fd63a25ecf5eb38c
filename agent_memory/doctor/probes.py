"""Runs a hook or the MCP server as an agent would."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import anyio

from agent_memory.connect.agent import TIMEOUT_SECONDS
from agent_memory.core import store_files
from agent_memory.core.home import Home
from agent_memory.runtime import hook_errors

SERVER_SECONDS = 30


def try_hook(command: str, event: str, directory: str, home: Home) -> str | None:
    """Run a hook's command without touching the store, and return what went wrong, or None."""
    payload = {"session_id": "doctor", "cwd": directory, "hook_event_name": event}
    with tempfile.TemporaryDirectory() as folder:
        try:
            done = subprocess.run(
                ["sh", "-c", command],
                input=json.dumps(payload).encode(),
                capture_output=True,
                cwd=directory,
                env=os.environ | {hook_errors.PROBE: folder},
                timeout=TIMEOUT_SECONDS,
                check=False,
            )
            json.loads(done.stdout or b"{}")
        except subprocess.TimeoutExpired:
            return f"it took over {TIMEOUT_SECONDS} s"
        except ValueError:
            return "it printed something other than JSON"
        return _reported_problem(Path(folder), home)


def _reported_problem(folder: Path, home: Home) -> str | None:
    """Return what went wrong, going by the files that the hook left in the probe's folder.

    The command exits 0 whatever happens, so only those files show that it ran.
    """
    failures = folder / store_files.HOOK_ERRORS
    if failures.exists():
        return str(json.loads(failures.read_bytes().splitlines()[0])["error"])
    stores = [
        json.loads(message.read_bytes())["store"]
        for message in folder.glob(f"{store_files.SPOOL}/*")
    ]
    if not stores:
        return "its program is missing, or does not start"
    if stores != [str(home.folder)]:
        return f"it uses another store, {stores[0]}"
    return None


def try_server(command: list[str], environment: dict[str, str]) -> str | None:
    """Start the MCP server and search, and return what went wrong, or None.

    Like the strictest agent, the client passes on few variables besides `environment`.
    """
    from mcp import Client, StdioServerParameters, stdio_client  # slow to import
    from mcp.types import TextContent

    async def search() -> str | None:
        server = StdioServerParameters(command=command[0], args=command[1:], env=environment)
        with anyio.fail_after(SERVER_SECONDS), open(os.devnull, "w") as devnull:
            async with Client(stdio_client(server, devnull)) as client:
                result = await client.call_tool("search", {"query": "doctor", "mode": "keyword"})
        texts = (each.text for each in result.content if isinstance(each, TextContent))
        return f"`search` failed: {' '.join(texts)}" if result.is_error else None

    try:
        return anyio.run(search)
    except Exception as error:  # whatever a broken program leads the client to raise
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        return f"{command[0]} gave no answer: {getattr(error, 'strerror', None) or error!r}"
