"""The `team` commands that are run where the server is: `key` and `move`."""

import shlex
from contextlib import closing, suppress

import click

from agent_memory.accounts.members import Key, Members
from agent_memory.accounts.sign_ins import SignIns
from agent_memory.cli import options
from agent_memory.cli.progress import Bars
from agent_memory.cli.serve import DEFAULT_PORT, accounts
from agent_memory.cli.terminal import show, show_json, show_table, tell
from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.core.text import counted, format_counts, one_line
from agent_memory.core.times import local_time, rfc3339
from agent_memory.runtime import locks
from agent_memory.team.client.settings import server_url
from pipeline.clock import now


@click.group()
def key() -> None:
    """On the server: make, list and revoke members' keys."""


@key.command()
@click.argument("name")
@click.option("--url", metavar="URL", help="The server's, if not the one it last started with.")
@options.database_url
@options.json
def create(name: str, url: str | None, database_url: str | None, json: bool) -> None:
    """Print a new key, once, with the command that sets its member up.

    A NAME is one member, however many keys they have: make one for each of their machines.
    """
    url = url and server_url(url)
    with accounts(database_url) as db:
        with suppress(UserError):  # it has never been started
            url = url or SignIns(db).last_address()
        made, secret = Members(db).create_key(name)
    url = url or f"http://127.0.0.1:{DEFAULT_PORT}"
    command = shlex.join(["agent-memory", "setup", "--team", url, "--api-key", secret])
    if json:
        show_json({"key": secret, **_as_json(made), "url": url, "setup": command})
        return
    tell(f"Made {made.id}, which cannot be shown again. On their machine, {made.member.name} runs:")
    show(command)
    if url.startswith("http://"):
        tell("That address works on this machine alone. For others, see `serve --public-url`.")


@key.command("list")
@options.database_url
@options.json
def list_(database_url: str | None, json: bool) -> None:
    """List the keys, which are stored only as hashes."""
    with accounts(database_url) as db:
        keys = Members(db).keys()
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
    """End one key, or all of a member's, at once. What they have shared stays."""
    with accounts(database_url) as db:
        revoked = Members(db).revoke(id_or_name)
    if json:
        show_json({"revoked": [each.id for each in revoked]})
    else:
        whose = f" of {revoked[0].member.name}'s" if revoked else ""
        show(one_line(f"Revoked {counted(len(revoked), 'key')}{whose}."))


@click.command()
@options.database_url
@options.json
def move(database_url: str | None, json: bool) -> None:
    """On the server: copy the team's data from SQLite into PostgreSQL.

    Stop the server first, and start it afterwards with the same --database-url. Keys go on
    working. The SQLite files are left as they are, and an interrupted move is simply run again.
    """
    from agent_memory.team.server.backend import SqliteBackend, open_postgres

    if not database_url:
        raise click.UsageError("Name the database to move into, with --database-url.")
    (home := Home()).create()
    with locks.Lock(home.folder / locks.SERVERS) as lock:
        if not lock.take():
            raise UserError("Stop `agent-memory serve` first, or what it takes meanwhile is lost.")
        with closing(open_postgres(database_url)) as target, Bars() as bars:
            from agent_memory.team.server.migrate_to_postgres import (
                move_team,  # which needs the extra
            )

            with closing(SqliteBackend(home, now)) as source:
                moved = move_team(source, target, bars.of("Moving"))
    if json:
        show_json({"moved": moved})
    else:
        show(f"Moved {format_counts(moved)}. Start `agent-memory serve` with that database's URL.")


def _as_json(key: Key) -> dict[str, object]:
    times = {"created_at": rfc3339(key.created_at), "revoked_at": rfc3339(key.revoked_at)}
    return {"id": key.id, "member": key.member.name, **times}


def _row(key: Key) -> tuple[str, ...]:
    revoked = local_time(key.revoked_at) if key.revoked_at else "-"
    return key.id, key.member.name, local_time(key.created_at), revoked


COMMANDS = [key, move]
