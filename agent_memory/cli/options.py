"""What several commands share."""

import sys
from pathlib import Path

import click
from click import get_current_context, option

from agent_memory.app.stores import open_store
from agent_memory.connect.detect import calling_agent
from agent_memory.core.config import Config, load_config
from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.store.caller import Caller
from agent_memory.store.context import StoreContext
from agent_memory.store.privacy import Audience, has_private_projects

json = option("--json", is_flag=True, help="Print JSON.")
yes = option("--yes", "-y", is_flag=True, help="Do not ask.")
dry_run = option("--dry-run", is_flag=True, help="Only show what would go.")
no_embed = option("--no-embed", is_flag=True, help="Stop once keyword search is ready.")
local = option("--local", "only_here", is_flag=True, help="Do not ask the team server.")
project = option("--project", metavar="NAME", help="A name, remote or directory; . is this one.")
agent = option("--agent", metavar="NAME", help="As `status` names it.")
branch = option("--branch", metavar="NAME", help="A git branch.")
since = option("--since", metavar="TIME", help="As in 2026-03-01, 2026-03, yesterday or 7d.")
until = option("--until", metavar="TIME", help="Likewise. The day or month is included.")
api_key = option("--api-key", metavar="KEY", help="As `team key create` printed it.")
agent_id = option("--agent-id", metavar="ID", help="A label for this machine's agents in the team.")
database_url = option(
    "--database-url",
    metavar="URL",
    envvar="AGENT_MEMORY_DATABASE_URL",
    show_envvar=True,
    help="Of the PostgreSQL that holds the team's data.",
)


def settings() -> tuple[Home, Config]:
    home = Home()
    return home, load_config(home.config)


def audience() -> Audience:
    """The person, unless an agent's shell runs this command."""
    agent, session = calling_agent()
    return Audience(is_owner=not agent, directory=str(Path.cwd()), session=session)


def current_store() -> StoreContext:
    """Open the store for whoever runs this command, until the command ends."""
    return get_current_context().with_resource(open_store(*settings(), audience()))


def require_person(action: str) -> None:
    """Refuse a command that an agent's shell runs."""
    if agent := calling_agent()[0]:
        raise UserError(
            f"Only you can {action}, and {agent} ran this command. Use a terminal of your own.",
            "forbidden",
        )


def require_person_if_private(action: str) -> None:
    """Refuse an agent a command that reaches every project, if any is sealed or excluded."""
    if calling_agent()[0] and has_private_projects(settings()[1]):
        require_person(f"{action} while some projects are sealed or excluded")


def caller(store: StoreContext) -> Caller:
    """The person, unless an agent's shell runs this command."""
    return store.caller(str(Path.cwd()), *calling_agent())


def confirm(yes: bool, question: str) -> None:
    """Ask before a removal, unless --yes was given."""
    if yes:
        return
    if not sys.stdin.isatty():
        raise UserError("Nothing was removed. With no terminal to ask on, add --yes.")
    click.confirm(question, abort=True, err=True)
