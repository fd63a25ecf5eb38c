"""`mcp` and `hook`, which agents run."""

from contextlib import suppress

import click

from agent_memory.core.config import PROFILE_NAMES, PROFILE_VARIABLE, McpConfig, load_config
from agent_memory.core.failures import EXPECTED_ERRORS
from agent_memory.core.home import Home


@click.command()
@click.option(
    "--runtime", envvar="AGENT_MEMORY_RUNTIME", metavar="NAME", help="The agent that starts it."
)
@click.option(
    "--profile",
    envvar=PROFILE_VARIABLE,
    type=click.Choice(PROFILE_NAMES),
    help="The tool set: by default coding. general has only search, replay and memory.",
)
@click.option("--agent-id", metavar="NAME", help="Work as this identity, not the person's.")
def mcp(runtime: str | None, profile: str | None, agent_id: str | None) -> None:
    """Serve the tools to an agent, over MCP on stdio."""
    from agent_memory.mcp.server import serve  # most of a second, which `--help` can do without

    usual = McpConfig()
    with suppress(*EXPECTED_ERRORS):  # the tools will say what is wrong with the config
        usual = load_config(Home().config).mcp
    serve(Home(), runtime or usual.runtime or None, profile or usual.profile, agent_id)


@click.command(options_metavar="")
@click.argument("words", nargs=2, metavar="RUNTIME EVENT | init RUNTIME")
def hook(words: tuple[str, str]) -> None:
    """What an agent's hooks run. `hook init RUNTIME` installs them in this directory.

    A hook reads the agent's payload on stdin, prompts capture, and may print a note for the
    agent. It always exits 0.
    """
    # Only `init` gets here: `__main__` runs hooks without loading the command line.
    from agent_memory.cli.setup import init_project

    init_project(words[1])
