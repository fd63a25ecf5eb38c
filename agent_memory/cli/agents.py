"""The `mcp` and `hook` commands, which agents run."""

from contextlib import suppress

import click

from agent_memory.core.config import PROFILE_NAMES, PROFILE_VARIABLE, McpConfig, load_config
from agent_memory.core.failures import EXPECTED_ERRORS
from agent_memory.core.home import Home


@click.command()
@click.option(
    "--runtime",
    envvar="AGENT_MEMORY_RUNTIME",
    metavar="NAME",
    help="Name the agent that starts this server.",
)
@click.option(
    "--profile",
    envvar=PROFILE_VARIABLE,
    type=click.Choice(PROFILE_NAMES),
    help="Choose the set of tools. The default is coding; general has only search, replay and"
    " memory.",
)
@click.option("--agent-id", metavar="NAME", help="Hold tasks under this identity instead of yours.")
@click.option(
    "--workspace",
    metavar="FOLDER",
    help="Work in this folder, for an editor that starts the server somewhere else.",
)
def mcp(
    runtime: str | None, profile: str | None, agent_id: str | None, workspace: str | None
) -> None:
    """Serve the tools to an agent over MCP, on stdin and stdout."""
    from agent_memory.mcp.main import enter_workspace, serve  # `--help` does not need them

    home = Home()
    enter_workspace(workspace)
    defaults = McpConfig()
    with suppress(*EXPECTED_ERRORS):  # the tools will say what is wrong with the config
        defaults = load_config(home.config).mcp
    serve(home, runtime or defaults.runtime or None, profile or defaults.profile, agent_id)


@click.command(options_metavar="")
@click.argument("words", nargs=2, metavar="RUNTIME EVENT | init RUNTIME")
def hook(words: tuple[str, str]) -> None:
    """Handle an agent's hook event, or install the hooks in this directory with `init`.

    A hook reads the agent's payload on stdin, triggers capture, and may print context for the
    agent. It always exits with status 0.
    """
    # Only `init` gets here: `__main__` runs hooks without loading the command line.
    from agent_memory.cli.setup import init_project

    _, runtime = words
    init_project(runtime)
