"""The commands, and how their failures are shown."""

import sys
from typing import Annotated

import typer

from agent_memory import __version__
from agent_memory.cli import ingest, keeping, removing, replay, search, service, status, welcome
from agent_memory.cli.options import settings
from agent_memory.cli.terminal import show, show_json, tell
from agent_memory.errors import UserError
from agent_memory.failures import EXPECTED, describe
from agent_memory.home import Home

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


def hook(runtime: str, event: str) -> None:
    """For an agent's hooks: note the event, so that capture is prompt. Always exits 0."""
    # Here for the help alone: `__main__` runs hooks without loading the command line.


_RECALL, _CAPTURE, _REMOVE, _KEEP = "Recall", "Capture", "Take out", "Keep"
app.command(rich_help_panel=_RECALL, context_settings=search.CONTEXT)(search.search)
app.command(rich_help_panel=_RECALL)(replay.replay)
app.command(rich_help_panel=_RECALL)(search.sessions)
app.command(rich_help_panel=_RECALL)(mcp)
app.command(rich_help_panel=_CAPTURE)(welcome.welcome)
app.add_typer(ingest.app, rich_help_panel=_CAPTURE)
app.command(rich_help_panel=_CAPTURE)(status.status)
app.add_typer(service.app, name="service", rich_help_panel=_CAPTURE)
app.command(rich_help_panel=_CAPTURE)(hook)
app.command(rich_help_panel=_REMOVE)(removing.forget)
app.command(rich_help_panel=_REMOVE)(removing.redact)
app.command(rich_help_panel=_REMOVE)(removing.prune)
app.command(rich_help_panel=_KEEP)(keeping.backup)
app.command(rich_help_panel=_KEEP)(keeping.export)
app.command("import", rich_help_panel=_KEEP)(keeping.import_)
app.command(rich_help_panel=_KEEP)(keeping.reindex)


def run() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="agent-memory")
    except EXPECTED as error:
        message = describe(error, Home())
        tell(f"agent-memory: {message}")
        if "--json" in sys.argv:
            show_json({"error": {"message": message}})
        sys.exit(1)
