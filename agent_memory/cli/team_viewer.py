"""`team open`."""

from contextlib import closing

import click

from agent_memory.cli import options
from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.team.client.http import WRITE_SECONDS, TeamClient


@click.command("open")
@click.option("--no-browser", is_flag=True, help="Only print the link.")
@options.json
def open_viewer(no_browser: bool, json: bool) -> None:
    """Sign in to the team's viewer, as yourself.

    The link can also be pasted into the page that asks for one when you connect an assistant.
    """
    from agent_memory.accounts.sign_ins import link_to
    from agent_memory.cli.serve import offer_link

    options.require_person_if_private("sign in to the viewer")
    if not (team := TeamClient.of(Home())):
        raise UserError("This machine is in no team. Run `agent-memory team join` first.")
    with closing(team):
        token = team.ask("sign_in_token", seconds=WRITE_SECONDS).get("token")
    offer_link(link_to(team.settings.url, str(token)), not (no_browser or json), json, "team open")
