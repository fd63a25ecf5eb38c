"""`mcp` and `hook`, which agents run."""

import click

from agent_memory.home import Home


@click.command()
@click.option("--runtime", metavar="NAME", help="The agent that starts the server.")
@click.option(
    "--profile", type=click.Choice(["coding", "general"]), default="coding", help="The tool set."
)
def mcp(runtime: str | None, profile: str) -> None:
    """Serve the tools to an agent, over MCP on stdio."""
    from agent_memory.mcp.server import serve  # most of a second, which `--help` can do without

    serve(Home(), runtime, profile)


@click.command(options_metavar="")
@click.argument("words", nargs=2, metavar="RUNTIME EVENT | init RUNTIME")
def hook(words: tuple[str, str]) -> None:
    """What an agent's hooks run. `hook init RUNTIME` installs them in this directory.

    A hook reads the agent's payload on stdin, prompts capture, and may print a note for the
    agent. It always exits 0.
    """
    # Only `init` gets here: `__main__` runs hooks without loading the command line.
    from agent_memory.cli.connecting import init_project

    init_project(words[1])
