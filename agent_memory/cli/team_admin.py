"""The `team` commands that are run where the server is: `key` and `move`."""

import shlex
from typing import TYPE_CHECKING

import click

from agent_memory.cli import options
from agent_memory.cli.progress import ProgressBars
from agent_memory.cli.serve import DEFAULT_PORT
from agent_memory.cli.terminal import show, show_json, show_table, tell
from agent_memory.core.home import Home
from agent_memory.core.text import format_count, format_counts, one_line
from agent_memory.core.times import local_time, rfc3339

if TYPE_CHECKING:
    from agent_memory.accounts.members import Key


@click.group()
def key() -> None:
    """Create, list and revoke members' keys. Run this on the server."""


@key.command()
@click.argument("name")
@click.option(
    "--url",
    metavar="URL",
    help="Put this server address in the printed command. By default it is the last one served.",
)
@options.database_url
@options.json
def create(name: str, url: str | None, database_url: str | None, json: bool) -> None:
    """Create a key for the member NAME, and print their `setup` command.

    The key is shown only once. A NAME is one member, however many keys they have, so create one for
    each of their machines.
    """
    from agent_memory.app.serve import create_key

    created = create_key(Home(), database_url, name, url)
    url = created.url or f"http://127.0.0.1:{DEFAULT_PORT}"
    command = shlex.join(["agent-memory", "setup", "--team", url, "--api-key", created.secret])
    if json:
        show_json({"key": created.secret, **_as_json(created.key), "url": url, "setup": command})
        return
    tell(
        f"Made {created.key.id}, which cannot be shown again."
        f" On their machine, {created.key.member.name} runs:"
    )
    show(command)
    if url.startswith("http://"):
        tell("That address works on this machine alone. For others, see `serve --public-url`.")


@key.command("list")
@options.database_url
@options.json
def list_(database_url: str | None, json: bool) -> None:
    """List every key's id and member. The keys themselves are stored only as hashes."""
    from agent_memory.app.serve import list_keys

    keys = list_keys(Home(), database_url)
    if json:
        show_json({"keys": list(map(_as_json, keys))})
    elif keys:
        show_table([("ID", "MEMBER", "CREATED", "REVOKED"), *map(_row, keys)], cut=False)
    else:
        show("There is no key. `agent-memory team key create NAME` makes one.")


@key.command()
@click.argument("id_or_name")
@options.database_url
@options.json
def revoke(id_or_name: str, database_url: str | None, json: bool) -> None:
    """Revoke one key by its id, or all of a member's by their name.

    It takes effect at once. What the member has shared stays on the server.
    """
    from agent_memory.app.serve import revoke_keys

    revoked = revoke_keys(Home(), database_url, id_or_name)
    if json:
        show_json({"revoked": [each.id for each in revoked]})
    else:
        whose = f" of {revoked[0].member.name}'s" if revoked else ""
        show(one_line(f"Revoked {format_count(len(revoked), 'key')}{whose}."))


@click.command()
@options.database_url
@options.json
def move(database_url: str | None, json: bool) -> None:
    """Copy the team's data from SQLite into PostgreSQL. Run this on the server.

    Stop the server first, and start it afterwards with the same --database-url. Keys go on working,
    and the SQLite files are left as they are. If a move is interrupted, run it again.
    """
    from agent_memory.app.serve import move_to_postgres

    if not database_url:
        raise click.UsageError("Name the database to move into, with --database-url.")
    with ProgressBars() as bars:
        moved = move_to_postgres(Home(), database_url, bars.of("Moving"))
    if json:
        show_json({"moved": moved})
    else:
        show(f"Moved {format_counts(moved)}. Start `agent-memory serve` with that database's URL.")


def _as_json(key: "Key") -> dict[str, object]:
    times = {"created_at": rfc3339(key.created_at), "revoked_at": rfc3339(key.revoked_at)}
    return {"id": key.id, "member": key.member.name, **times}


def _row(key: "Key") -> tuple[str, ...]:
    revoked = local_time(key.revoked_at) if key.revoked_at else "-"
    return key.id, key.member.name, local_time(key.created_at), revoked


COMMANDS = [key, move]
