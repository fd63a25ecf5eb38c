"""The options that several commands share, and helpers that identify who is running one."""

import sys
from collections.abc import Callable
from pathlib import Path

import click
from click import get_current_context, option

from agent_memory.app.stores import open_store
from agent_memory.cli import completion
from agent_memory.connect.detect import calling_agent
from agent_memory.core.config import Config, load_config
from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.store.caller import Caller
from agent_memory.store.context import StoreContext
from agent_memory.store.privacy import Audience

MAX_COUNT = 1_000_000  # for an option such as --limit, if it has no smaller maximum

json = option("--json", is_flag=True, help="Print the result as JSON.")
format = option(
    "--format",
    type=click.Choice(["text", "markdown", "json"]),
    default="text",
    help="Print terminal text, Markdown or JSON.",
)
yes = option("--yes", "-y", is_flag=True, help="Go ahead without asking for confirmation.")
dry_run = option("--dry-run", is_flag=True, help="Show what would be removed, and remove nothing.")
no_embed = option(
    "--no-embed", is_flag=True, help="Skip embedding, and stop once keyword search is ready."
)
local = option(
    "--local",
    "only_here",
    is_flag=True,
    help="Use only this machine's store, and do not ask the team server.",
)
project = option(
    "--project",
    metavar="NAME",
    shell_complete=completion.projects,
    help="Select a project by its name, remote or directory. Use . for the current one.",
)
agent = option(
    "--agent",
    metavar="NAME",
    shell_complete=completion.agents,
    help="Select an agent by the name that `status` shows for it.",
)
branch = option(
    "--branch", metavar="NAME", shell_complete=completion.branches, help="Select a git branch."
)
since = option(
    "--since",
    metavar="TIME",
    help="Start from this time, such as tuesday, last week, Dec 5, 2026-03-01 or 7d.",
)
until = option(
    "--until",
    metavar="TIME",
    help="End at this time, written as for --since. A day, week or month is included whole.",
)
api_key = option(
    "--api-key", metavar="KEY", help="Use this API key, which `team key create` printed."
)
agent_id = option(
    "--agent-id", metavar="ID", help="Label this machine's agents with this name in the team."
)
database_url = option(
    "--database-url",
    metavar="URL",
    envvar="AGENT_MEMORY_DATABASE_URL",
    show_envvar=True,
    help="Use the PostgreSQL database at this URL for the team's data.",
)


def session_filters(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that choose sessions by project, agent, branch and time."""
    return project(agent(branch(since(until(command)))))


def load_settings() -> tuple[Home, Config]:
    """Return the store's folder and its config."""
    home = Home()
    return home, load_config(home.config)


def audience() -> Audience:
    """Return the audience of this command: the owner, unless an agent's shell runs it."""
    agent, session = calling_agent()
    return Audience(is_owner=not agent, directory=str(Path.cwd()), session=session)


def current_store() -> StoreContext:
    """Open the store for whoever runs this command, until the command ends."""
    return get_current_context().with_resource(open_store(*load_settings(), audience()))


def caller(store: StoreContext) -> Caller:
    """Return the caller of this command: the person, unless an agent's shell runs it."""
    agent, session = calling_agent()
    return store.caller(str(Path.cwd()), agent, session)


def confirm(yes: bool, question: str) -> None:
    """Ask before a removal, unless --yes was given."""
    if yes:
        return
    if not sys.stdin.isatty():
        raise UserError("Nothing was removed. With no terminal to ask on, add --yes.")
    click.confirm(question, abort=True, err=True)
