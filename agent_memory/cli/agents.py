"""`mcp` and `hook`, which agents run."""

import click

from agent_memory.home import Home


@click.command()
@click.option("--runtime", metavar="NAME", help="The agent that starts the server.")
@click.option("--profile", type=click.Choice(["coding"]), default="coding", help="The tool set.")
def mcp(runtime: str | None, profile: str) -> None:
    """Serve search and replay to an agent, over MCP on stdio."""
    from agent_memory.mcp.server import serve  # most of a second, which `--help` can do without

    serve(Home())


@click.command()
@click.argument("runtime")
@click.argument("event")
def hook(runtime: str, event: str) -> None:
    """For an agent's hooks: note an event, so that capture is prompt.

    Reads the agent's payload on stdin, prints nothing and always exits 0.
    """
    # Here for the help alone: `__main__` runs hooks without loading the command line.
