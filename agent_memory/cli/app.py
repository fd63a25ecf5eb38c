"""The commands, and how their failures are shown."""

import sqlite3
import sys
from typing import Annotated

import typer

from agent_memory import __version__
from agent_memory.cli import ingest, replay, search, status, welcome
from agent_memory.cli.options import settings
from agent_memory.cli.terminal import show, show_json, tell
from agent_memory.errors import UserError
from agent_memory.home import Home
from sinks.sqlite.database import StoreError, explain

app = typer.Typer(
    name="agent-memory",
    help="One searchable, replayable history of all your coding agents.",
    epilog="Start with `agent-memory welcome`. The store and config.toml are in"
    " $AGENT_MEMORY_HOME, else in your data directory.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
)


def _show_version(asked: bool) -> None:
    if asked:
        show(f"agent-memory {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None: ...


def mcp(
    runtime: Annotated[str | None, typer.Option(help="The agent that starts the server.")] = None,
    profile: Annotated[str, typer.Option(help="The set of tools: coding.")] = "coding",
) -> None:
    """Serve `search` and `replay` to an agent, over MCP on stdio."""
    from agent_memory.mcp.server import PROFILES, serve

    if profile not in PROFILES:
        raise UserError(f"Unknown profile {profile!r}. Choose from {', '.join(PROFILES)}.")
    serve(settings()[0])


_RECALL, _CAPTURE = "Recall", "Capture"
app.command(rich_help_panel=_RECALL, context_settings=search.CONTEXT)(search.search)
app.command(rich_help_panel=_RECALL)(replay.replay)
app.command(rich_help_panel=_RECALL)(search.sessions)
app.command(rich_help_panel=_RECALL)(mcp)
app.command(rich_help_panel=_CAPTURE)(welcome.welcome)
app.command(rich_help_panel=_CAPTURE)(ingest.ingest)
app.command(rich_help_panel=_CAPTURE)(status.status)


def run() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="agent-memory")
    except (UserError, StoreError) as error:
        _fail(str(error))
    except sqlite3.Error as error:
        _fail(explain(error, Home().store))
    except OSError as error:
        _fail(f"{error.filename or 'A write failed'}: {error.strerror or error}.")


def _fail(message: str) -> None:
    tell(f"agent-memory: {message}")
    if "--json" in sys.argv:
        show_json({"error": {"message": message}})
    sys.exit(1)
