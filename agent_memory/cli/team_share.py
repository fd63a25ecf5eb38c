"""`team share` and `team unshare`."""

import os
import sys

import click

from agent_memory.cli import options
from agent_memory.cli.ingest import capture
from agent_memory.cli.options import current_store
from agent_memory.cli.progress import Bars
from agent_memory.cli.terminal import agrees, show, show_json, tell
from agent_memory.core.errors import UserError
from agent_memory.core.text import counted, format_counts, one_line
from agent_memory.store.context import StoreContext
from agent_memory.team.client import membership, sessions
from agent_memory.team.client.http import TeamClient
from agent_memory.team.client.membership import team_of
from agent_memory.team.client.replicator import Counts
from agent_memory.team.client.settings import PERSONAL, Share
from agent_memory.team.client.status import conflicts_here
from agent_memory.team.client.sync import exchange
from agent_memory.team.client.tasks import replicator
from agent_memory.team.protocol import Scope

_directory = click.argument("directory", metavar="[DIR]", required=False)
_personal = click.option(
    "--personal", is_flag=True, help="The memory that applies everywhere, in place of a project."
)


@click.command()
@_directory
@click.option("--no-sessions", is_flag=True, help="Only its memory, anchors and tasks.")
@click.option("--private", is_flag=True, help="With your own machines, and no teammate.")
@_personal
@options.yes
@click.option("--dry-run", is_flag=True, help="Only show what would be sent.")
@options.json
def share(
    directory: str | None,
    no_sessions: bool,
    private: bool,
    personal: bool,
    yes: bool,
    dry_run: bool,
    json: bool,
) -> None:
    """Share a project's sessions, memory, anchors and tasks.

    Past ones go too. DIR is any folder, by default this one. It says what will be sent and, on a
    terminal, asks. Personal memory goes to your own machines alone.
    """
    options.require_person_if_private("share a project")
    team = team_of(store := current_store())
    _check_one_thing(directory, personal)
    if personal:
        wanted = Share(PERSONAL, "private", False)
    else:
        capture(store.home, store.config)
        scope: Scope = "private" if private else "team"
        wanted = membership.share_of_folder(store, directory or ".", scope, not no_sessions)
    held = membership.held(store, wanted)
    (tell if json else show)("\n".join(map(one_line, _plan(store, team, wanted, held))))
    sent = Counts()
    if not dry_run:
        _confirm(yes, "Share it?")
        membership.share(store, team, wanted)
        sent = send(store, team, json)
    if json:
        show_json(wanted.as_json() | {"held": held, "sent": sent, "done": not dry_run})


def _plan(store: StoreContext, team: TeamClient, wanted: Share, held: Counts) -> list[str]:
    readers = "every member" if wanted.scope == "team" else "your own machines"
    lines = [
        f"This shares {share_name(wanted.project)} with {readers}, through {team.settings.url}.",
        f"Now: {format_counts(held) or 'nothing'}. From now on: whatever is added.",
    ]
    before = team.settings.share_of(wanted.project)
    if wanted.sessions:
        lines.append("Sessions go whole, with tool calls and their output. Secrets are redacted.")
    elif wanted.project:
        lines.append("Sessions stay here, and any of yours that the server has are removed.")
    if before and before.scope != wanted.scope:
        lines.append("What you shared of it before is first fetched, and removed from the server.")
    if inside := membership.projects_inside(store, wanted):
        lines.append(f"Not included: {counted(len(inside), 'other project')} inside that folder.")
    return lines


@click.command()
@_directory
@_personal
@options.yes
@options.json
def unshare(directory: str | None, personal: bool, yes: bool, json: bool) -> None:
    """Stop sharing a project, and remove the server's copy.

    That is all that you sent of it, from any machine. DIR is a folder, by default this one, or a
    project as `team status` names it. Edits that were made there are fetched first, and nothing of
    yours is removed from this machine.
    """
    team = team_of(store := current_store())
    _check_one_thing(directory, personal)
    shares = membership.shares_named(store, team, PERSONAL if personal else directory or os.curdir)
    name = one_line(share_name(shares[0].project))
    _confirm(yes, f"Remove what you sent of {name} from {team.settings.url}?")
    removed = membership.unshare(store, team, shares)
    staying = [id for each in shares for id in replicator.left_behind(store, each)]
    if staying:
        tell(f"These tasks stay, as a teammate holds or waits for them: {', '.join(staying)}.")
    _tell_of_conflicts(store)
    if json:
        show_json({"project": shares[0].project, "removed": removed, "tasks_left": staying})
    else:
        show(f"Unshared {name}, and removed {format_counts(removed) or 'nothing'} from the server.")


def send(store: StoreContext, team: TeamClient, is_quiet: bool) -> Counts:
    with Bars() as bars:
        bars.of("Sending to the team server")(0, 0)
        sent = exchange(store, team)
    if not is_quiet:
        show(f"Sent {format_counts(sent)}." if +sent else "Nothing new to send.")
    if refused := sum(bool(upload.problem) for upload in sessions.unsent(store, team.settings)):
        tell(f"The server refuses {counted(refused, 'session')}. `team status` says why.")
    _tell_of_conflicts(store)
    return sent


def _tell_of_conflicts(store: StoreContext) -> None:
    if waiting := len(conflicts_here(store)):
        tell(f"{counted(waiting, 'memory')} in conflict. See `agent-memory memory resolve`.")


def share_name(project: str) -> str:
    return project or "personal memory"


def _check_one_thing(directory: str | None, personal: bool) -> None:
    if personal and directory:
        raise click.UsageError("Give a folder or --personal, not both.")


def _confirm(yes: bool, question: str) -> None:
    if not yes and sys.stdin.isatty() and not agrees(question):
        raise UserError("Nothing was changed.")


COMMANDS = [share, unshare]
