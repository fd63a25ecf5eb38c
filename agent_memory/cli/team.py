"""`team`: joining one, and seeing how things stand."""

import os
import sys
from typing import Any

import click

from agent_memory.cli import options, team_admin, team_share
from agent_memory.cli.ingest import try_exchange
from agent_memory.cli.options import current_store
from agent_memory.cli.team_share import send, share_name
from agent_memory.cli.team_viewer import open_viewer
from agent_memory.cli.terminal import show, show_json, show_table, tell
from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.core.text import counted, one_line
from agent_memory.team.client import membership, settings
from agent_memory.team.client.membership import team_of
from agent_memory.team.client.settings import KEY_VARIABLE, Settings
from agent_memory.team.client.status import team_status
from agent_memory.team.client.sync import exchange
from agent_memory.team.joined import joined_team


@click.group(commands=[*team_share.COMMANDS, *team_admin.COMMANDS, open_viewer])
def team() -> None:
    """Share chosen projects with a team, or with your own other machines.

    On the server: `serve`, and `team key create`. On each machine: `team join`, then `team share`.
    """


@team.command()
@click.argument("url")
@options.api_key
@options.agent_id
@options.json
def join(url: str, api_key: str | None, agent_id: str | None, json: bool) -> None:
    """Connect this machine to a team server. Nothing is sent until you share it."""
    joined = joining(home := Home(), url, api_key, agent_id)
    finish_joining(home, joined, is_quiet=json)
    if json:
        show_json({"url": joined.url, "member": joined.member, "agent_id": joined.agent_id})


def joining(home: Home, url: str, key: str | None, agent_id: str | None) -> Settings:
    url, key = settings.server_url(url), key or os.environ.get(KEY_VARIABLE)
    if not key and not sys.stdin.isatty():
        raise click.UsageError(f"Give your key with --api-key, or in {KEY_VARIABLE}.")
    key = key or click.prompt("Your key", hide_input=True, err=True)
    return membership.tried(home, url, key, agent_id)


def finish_joining(home: Home, joined: Settings, is_quiet: bool = False) -> None:
    settings.save(home, joined)
    try_exchange(*options.settings())
    if not is_quiet:
        show(one_line(f"Joined {joined.url} as {joined.member}."))
    if not (is_quiet or joined.shares):
        show("Nothing of yours is sent until you share it: `agent-memory team share DIR`.")


@team.command()
@options.json
def status(json: bool) -> None:
    """Show the server, what is shared, and what is still to be sent."""
    report = team_status(current_store())
    if json:
        show_json(report)
    elif report["joined"]:
        show_table(_facts(report), [{"bold": True}], cut=False)
    else:
        show("This machine is in no team. `agent-memory team join` joins one.")


def _facts(report: dict[str, Any]) -> list[tuple[str, str]]:
    label = f", with agents labelled {report['agent_id']}" * bool(report["agent_id"])
    own = [
        share_name(each["project"])
        + (" with the team" if each["scope"] == "team" else " with your own machines")
        + ", without sessions" * bool(each["project"] and not each["sessions"])
        + (", paused because it is sealed or excluded" if each["paused"] else "")
        for each in report["shares"]
    ]
    theirs = [
        f"{share_name(each['project'])} ({', '.join(each['members'])})"
        + ", private" * (each["scope"] == "private")
        for each in report["projects"]
    ]
    unsent = report["unsent_sessions"]
    groups = {
        "Server": [f"{report['url']}, reachable" if report["reachable"] else report["problem"]],
        "Member": [f"{report['member'] or 'not known yet'}{label}"],
        "You share": own or ["nothing"],
        "On the server": theirs or ["nothing"] * report["reachable"],
        "To send": [counted(unsent, "session") if unsent else "nothing"],
        "In conflict": [
            f"{path}: see `agent-memory memory resolve`" for path in report["conflicts"]
        ],
        "To remove": list(map(share_name, report["unsharing"])),
        "Set aside": [f"{each['session']}: {each['problem']}" for each in report["set_aside"]],
    }
    return [
        (heading * (not number), line)
        for heading, lines in groups.items()
        for number, line in enumerate(lines)
    ]


@team.command()
@click.option(
    "--all", "everything", is_flag=True, help="Start over, as after a restore of the server."
)
@options.json
def sync(everything: bool, json: bool) -> None:
    """Send and fetch now. `ingest` and the service do this too."""
    joined = team_of(store := current_store())
    if everything:
        membership.start_over(store, joined)
    sent = send(store, joined, json)
    if json:
        show_json({"sent": sent})


@team.command()
@click.option("--unshare", is_flag=True, help="First remove all that this machine shares.")
@options.json
def leave(unshare: bool, json: bool) -> None:
    """Disconnect this machine, and delete its key. Your own history and memory stay."""
    joined = team_of(store := current_store())
    if unshare:
        membership.unshare(store, joined, list(joined.settings.shares))
    else:
        try:
            exchange(store, joined)
        except UserError as error:
            tell(f"{error} Nothing is removed there, even if it was lately forgotten or unshared.")
    staying = [share.project for share in (*joined.settings.shares, *joined.settings.ending)]
    membership.leave(store, joined)
    if json:
        show_json({"url": joined.settings.url, "still_shared": staying})
        return
    show(f"Left {joined.settings.url}.")
    if staying:
        show(one_line(f"What was sent stays there: {', '.join(map(share_name, staying))}."))
    if joined_team(store):
        tell("The environment still names a team server, and goes on connecting to it.")
