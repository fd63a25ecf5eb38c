"""The `team` commands that a member runs. Those for the server are in `team_admin.py`.

`setup` and `--help` load this module on any machine, so each command imports the team's code late.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from agent_memory.app.person_only import require_person_if_private
from agent_memory.cli import options, team_admin
from agent_memory.cli.ingest import capture, upload
from agent_memory.cli.options import current_store
from agent_memory.cli.progress import ProgressBars
from agent_memory.cli.serve import show_sign_in_link
from agent_memory.cli.terminal import ask_yes_no, show, show_json, show_table, tell
from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.core.text import format_count, format_counts, one_line

if TYPE_CHECKING:
    from agent_memory.app.team import SharePlan, SyncResult
    from agent_memory.team.client.settings import Settings

_directory = click.argument("directory", metavar="[DIR]", required=False)
_personal = click.option(
    "--personal",
    is_flag=True,
    help="Choose your personal memory, which applies everywhere, in place of a project.",
)


@click.group(commands=team_admin.COMMANDS)
def team() -> None:
    """Share chosen projects with a team, or with your own other machines.

    On the server, run `serve` and `team key create`. On each machine, run `team join` and then
    `team share`.
    """


@team.command()
@click.argument("url")
@options.api_key
@options.agent_id
@options.json
def join(url: str, api_key: str | None, agent_id: str | None, json: bool) -> None:
    """Connect this machine to the team server at URL. Nothing is sent until you share it."""
    home = Home()
    settings = ask_and_verify_key(home, url, api_key, agent_id)
    finish_joining(home, settings, is_quiet=json)
    if json:
        show_json({"url": settings.url, "member": settings.member, "agent_id": settings.agent_id})


def ask_and_verify_key(home: Home, url: str, key: str | None, agent_id: str | None) -> "Settings":
    """Ask for a key if none is given, check it with the server, and return the settings to save."""
    from agent_memory.app.team import verify_key
    from agent_memory.team.client.settings import KEY_VARIABLE, server_url

    url = server_url(url)  # refuses a wrong address before the key is asked for
    key = key or os.environ.get(KEY_VARIABLE)
    if not key and not sys.stdin.isatty():
        raise click.UsageError(f"Give your key with --api-key, or in {KEY_VARIABLE}.")
    key = key or click.prompt("Your key", hide_input=True, err=True)
    return verify_key(home, url, key, agent_id)


def finish_joining(home: Home, settings: "Settings", is_quiet: bool = False) -> None:
    """Save the settings, fetch from the server for the first time, and say so."""
    from agent_memory.app import team as use_cases

    use_cases.join(home, settings)
    upload(*options.load_settings())
    if is_quiet:
        return
    show(one_line(f"Joined {settings.url} as {settings.member}."))
    if not settings.shares:
        show("Nothing of yours is sent until you share it: `agent-memory team share DIR`.")


@team.command()
@options.json
def status(json: bool) -> None:
    """Show the server, what is shared, and what is still to be sent."""
    from agent_memory.app import team as use_cases

    report = use_cases.status(current_store())
    if json:
        show_json(report)
    elif report["joined"]:
        show_table(_status_rows(report), [{"bold": True}], cut=False)
    else:
        show("This machine is in no team. `agent-memory team join` joins one.")


def _status_rows(report: dict[str, Any]) -> list[tuple[str, str]]:
    """Return the table of `team status`, with a heading on the first row of each group."""
    member = report["member"] or "not known yet"
    if report["agent_id"]:
        member += f", with agents labelled {report['agent_id']}"
    on_server = [_describe_server_project(each) for each in report["projects"]]
    if report["reachable"] and not on_server:
        on_server = ["nothing"]
    unsent = report["unsent_sessions"]
    groups = {
        "Server": [f"{report['url']}, reachable" if report["reachable"] else report["problem"]],
        "Member": [member],
        "You share": [_describe_share(each) for each in report["shares"]] or ["nothing"],
        "On the server": on_server,
        "To send": [format_count(unsent, "session") if unsent else "nothing"],
        "In conflict": [
            f"{path}: see `agent-memory memory resolve`" for path in report["conflicts"]
        ],
        "To remove": list(map(_share_name, report["unsharing"])),
        "Set aside": [f"{each['session']}: {each['problem']}" for each in report["set_aside"]],
    }
    return [
        (heading if index == 0 else "", line)
        for heading, lines in groups.items()
        for index, line in enumerate(lines)
    ]


def _describe_share(share: dict[str, Any]) -> str:
    readers = "the team" if share["scope"] == "team" else "your own machines"
    line = f"{_share_name(share['project'])} with {readers}"
    if share["project"] and not share["sessions"]:
        line += ", without sessions"
    if share["paused"]:
        line += ", paused because it is sealed or excluded"
    return line


def _describe_server_project(project: dict[str, Any]) -> str:
    line = f"{_share_name(project['project'])} ({', '.join(project['members'])})"
    return f"{line}, private" if project["scope"] == "private" else line


@team.command()
@_directory
@click.option(
    "--no-sessions",
    is_flag=True,
    help="Share the project's memory, anchors and tasks, but not its sessions.",
)
@click.option("--private", is_flag=True, help="Share with your own machines, and no teammate.")
@_personal
@options.yes
@click.option("--dry-run", is_flag=True, help="Show what would be sent, and send nothing.")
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

    What the project already has is sent too. DIR is any folder of the project, by default the
    current one. The command says what will be sent and, on a terminal, asks first. Personal memory
    goes only to your own machines.
    """
    from agent_memory.app import team as use_cases

    require_person_if_private("share a project")
    store = current_store()
    url = use_cases.server_url(store)
    _refuse_both(directory, personal)
    if personal:
        plan = use_cases.plan_personal_share(store)
    else:
        capture(store.home, store.config)
        plan = use_cases.plan_folder_share(
            store, directory or os.curdir, is_private=private, with_sessions=not no_sessions
        )
    write = tell if json else show
    write("\n".join(map(one_line, _plan_lines(plan, url))))
    sent: dict[str, int] = {}
    if not dry_run:
        _confirm(yes, "Share it?")
        with _sending_progress():
            result = use_cases.share(store, plan)
        _report_sync(result, is_quiet=json)
        sent = result.sent
    if json:
        show_json(plan.share.as_json() | {"held": plan.held, "sent": sent, "done": not dry_run})


def _plan_lines(plan: "SharePlan", url: str) -> list[str]:
    readers = "every member" if plan.share.scope == "team" else "your own machines"
    lines = [
        f"This shares {_share_name(plan.share.project)} with {readers}, through {url}.",
        f"Now: {format_counts(plan.held) or 'nothing'}. From now on: whatever is added.",
    ]
    if plan.share.sessions:
        lines.append("Sessions go whole, with tool calls and their output. Secrets are redacted.")
    elif plan.share.project:
        lines.append("Sessions stay here, and any of yours that the server has are removed.")
    if plan.changes_scope:
        lines.append("What you shared of it before is first fetched, and removed from the server.")
    if plan.projects_inside:
        others = format_count(plan.projects_inside, "other project")
        lines.append(f"Not included: {others} inside that folder.")
    return lines


@team.command()
@_directory
@_personal
@options.yes
@options.json
def unshare(directory: str | None, personal: bool, yes: bool, json: bool) -> None:
    """Stop sharing a project, and remove the server's copy.

    This removes all that you sent of it, from any machine. DIR is a folder, by default the current
    one, or a project as `team status` names it. Edits that were made on the server are fetched
    first, and nothing of yours is removed from this machine.
    """
    from agent_memory.app import team as use_cases

    store = current_store()
    url = use_cases.server_url(store)
    _refuse_both(directory, personal)
    shares = use_cases.find_shares(store, None if personal else directory or os.curdir)
    project = shares[0].project
    name = one_line(_share_name(project))
    _confirm(yes, f"Remove what you sent of {name} from {url}?")
    result = use_cases.unshare(store, shares)
    if result.tasks_left:
        ids = ", ".join(result.tasks_left)
        tell(f"These tasks stay, as a teammate holds or waits for them: {ids}.")
    _report_conflicts(result.conflicts)
    if json:
        show_json({"project": project, "removed": result.removed, "tasks_left": result.tasks_left})
    else:
        removed = format_counts(result.removed) or "nothing"
        show(f"Unshared {name}, and removed {removed} from the server.")


@team.command()
@click.option(
    "--all",
    "everything",
    is_flag=True,
    help="Send everything again, as is needed after the server is restored from a backup.",
)
@options.json
def sync(everything: bool, json: bool) -> None:
    """Send changes to the team server and fetch the team's now.

    `ingest` and the background service do this too.
    """
    from agent_memory.app import team as use_cases

    with _sending_progress():
        result = use_cases.sync(current_store(), start_over=everything)
    _report_sync(result, is_quiet=json)
    if json:
        show_json({"sent": result.sent})


@team.command("open")
@click.option("--no-browser", is_flag=True, help="Print the sign-in link without opening it.")
@options.json
def open_viewer(no_browser: bool, json: bool) -> None:
    """Sign in to the team's viewer, as yourself.

    The link can also be pasted into the page that asks for one when you connect an assistant.
    """
    from agent_memory.app.team import new_sign_in_link

    require_person_if_private("sign in to the viewer")
    link = new_sign_in_link(Home())
    show_sign_in_link(link, open_browser=not (no_browser or json), json=json, command="team open")


@team.command()
@click.option(
    "--unshare", is_flag=True, help="First remove all that this machine shares from the server."
)
@options.json
def leave(unshare: bool, json: bool) -> None:
    """Disconnect this machine, and delete its key. Your own history and memory stay."""
    from agent_memory.app import team as use_cases

    store = current_store()
    url = use_cases.server_url(store)
    result = use_cases.leave(store, unshare_first=unshare)
    if error := result.sync_error:
        tell(f"{error} Nothing is removed there, even if it was lately forgotten or unshared.")
    if json:
        show_json({"url": url, "still_shared": result.still_shared})
        return
    show(f"Left {url}.")
    if result.still_shared:
        names = ", ".join(map(_share_name, result.still_shared))
        show(one_line(f"What was sent stays there: {names}."))
    if result.is_still_connected:
        tell("The environment still names a team server, and goes on connecting to it.")


@contextmanager
def _sending_progress() -> Iterator[None]:
    with ProgressBars() as bars:
        bars.of("Sending to the team server")(0, 0)
        yield


def _report_sync(result: "SyncResult", is_quiet: bool) -> None:
    if not is_quiet:
        has_sent = any(result.sent.values())
        show(f"Sent {format_counts(result.sent)}." if has_sent else "Nothing new to send.")
    if result.refused_sessions:
        refused = format_count(result.refused_sessions, "session")
        tell(f"The server refuses {refused}. `team status` says why.")
    _report_conflicts(result.conflicts)


def _report_conflicts(count: int) -> None:
    if count:
        tell(f"{format_count(count, 'memory')} in conflict. See `agent-memory memory resolve`.")


def _share_name(project: str) -> str:
    return project or "personal memory"


def _refuse_both(directory: str | None, personal: bool) -> None:
    if personal and directory:
        raise click.UsageError("Give a folder or --personal, not both.")


def _confirm(yes: bool, question: str) -> None:
    """Ask on a terminal, unless --yes was given. Raises UserError if the answer is no."""
    if not yes and sys.stdin.isatty() and not ask_yes_no(question):
        raise UserError("Nothing was changed.")
