"""`serve`, and the commands that say who may use it."""

import fcntl
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import click

from agent_memory.accounts.oauth_clients import Clients, Connection
from agent_memory.accounts.sign_ins import LINK_LIFE, SignIns
from agent_memory.cli import options
from agent_memory.cli.options import settings
from agent_memory.cli.terminal import show, show_json, show_table, tell
from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.core.text import counted
from agent_memory.core.times import duration, local_time, rfc3339
from agent_memory.runtime import locks
from agent_memory.store.knowledge import Database, TemporaryDatabase
from sinks.errors import REPAIR_ADVICE

DEFAULT_PORT = 7411

_open = click.option("--open", "opening", is_flag=True, help="Open the sign-in link in a browser.")


@click.group(invoke_without_command=True, subcommand_metavar="[COMMAND]")
@click.option("--port", type=click.IntRange(0, 65535), default=DEFAULT_PORT, help="0: any.")
@click.option("--host", default="127.0.0.1", metavar="ADDRESS", help="Where to listen.")
@click.option("--public-url", metavar="URL", help="The HTTPS address of your tunnel or proxy.")
@options.database_url
@_open
@click.pass_context
def serve(
    ctx: click.Context,
    port: int,
    host: str,
    public_url: str | None,
    database_url: str | None,
    opening: bool,
) -> None:
    """Read your history in a browser and from web assistants, or serve a team.

    Serves the viewer, MCP at /mcp and the team API, until Ctrl-C. Nothing can be read without
    signing in, or a member's key.
    """
    if ctx.invoked_subcommand:
        ctx.obj = database_url
        return
    options.require_person_if_private("start the viewer")
    # Slow to import, and `--help` loads every command.
    from agent_memory.server.address import LOOPBACK, Address, public_origin
    from agent_memory.server.main import listen, log_to_stderr, web_server
    from agent_memory.team.server.backend import open_backend

    home, _ = settings()
    if host not in LOOPBACK and not public_url:
        raise UserError(
            f"On {host}, your history would cross the network unencrypted. Put an HTTPS proxy in"
            " front, and name it with --public-url."
        )
    origin = public_origin(public_url) if public_url else None
    home.create()
    lock = ctx.with_resource(locks.Lock(home.folder / locks.SERVERS))
    if not locks.take(lock.descriptor, fcntl.LOCK_SH):
        raise UserError("This store is being moved to PostgreSQL. Start the server afterwards.")
    with listen(host, port) as listener, open_backend(home, database_url) as backend:
        from agent_memory.server.asgi import build_app

        address = Address(listener.getsockname()[1], host, origin)
        sign_ins = SignIns(backend.accounts if database_url else _usable(backend.accounts, home))
        server = web_server(build_app(home, address, backend, sign_ins=sign_ins))
        sign_ins.note_address(address.url)
        behind = f" (port {address.port} here)" * bool(origin)
        tell(f"Serving {address.url}{behind}, with MCP at /mcp. Ctrl-C stops.")
        offer_link(sign_ins.new_link(address.url), opening)
        log_to_stderr()
        server.run([listener])


def _usable(accounts: Database, home: Home) -> Database:
    """Return where to keep sign-ins. Damaged knowledge must not keep the owner from history."""
    from agent_memory.archive.integrity import damage_in_knowledge

    if not (home.knowledge.exists() and damage_in_knowledge(home.knowledge)):
        return accounts
    tell(f"{home.knowledge} is damaged, so only the link below signs in. {REPAIR_ADVICE}")
    return TemporaryDatabase()


@serve.command()
@_open
@options.json
def link(opening: bool, json: bool) -> None:
    """Print a new sign-in link for the server."""
    options.require_person_if_private("sign in to the viewer")
    with _database() as db:
        sign_ins = SignIns(db)
        offer_link(sign_ins.new_link(sign_ins.last_address()), opening, json)


@serve.command()
@options.json
def clients(json: bool) -> None:
    """List the MCP clients that have access."""
    with _database() as db:
        connections = Clients(db).connected()
    if json:
        show_json({"clients": list(map(_as_json, connections))})
    elif connections:
        heading = ["ID", "NAME", "REDIRECTS TO", "LAST USED", "SCOPES"]
        show_table([heading, *map(_row, connections)], cut=False)
    else:
        show("No client has access.")


def _as_json(connection: Connection) -> dict[str, object]:
    client = connection.client
    return {
        "id": client.id,
        "name": client.name,
        "agent": client.agent,
        "member": connection.member,
        "redirect_uris": client.redirect_uris,
        "scopes": connection.scopes,
        "approved_at": rfc3339(connection.approved_at),
        "used_at": rfc3339(connection.used_at),
    }


def _row(connection: Connection) -> list[str]:
    client, scopes, _, used_at, member = connection
    used = local_time(used_at) if used_at else "never"
    name = f"{client.name}, for {member}" if member else client.name
    return [client.id, name, ", ".join(client.hosts), used, " ".join(scopes)]


@serve.command()
@click.argument("id")
def revoke(id: str) -> None:
    """End a client's access at once."""
    with _database() as db:
        show(f"Revoked {Clients(db).revoke(id).name}.")


@serve.command("sign-out")
def sign_out() -> None:
    """Sign every browser out, and cancel unused links."""
    with _database() as db:
        show(f"Signed out {counted(SignIns(db).sign_out_all(), 'browser')}.")


def offer_link(url: str, opening: bool, json: bool = False, command: str = "serve link") -> None:
    if json:
        show_json({"link": url})
    else:
        tell(
            f"This link signs one browser in, within {duration(LINK_LIFE)}."
            f" `agent-memory {command}` prints another."
        )
        show(url)
    if opening:  # some browsers return only when they are closed
        threading.Thread(target=webbrowser.open, args=[url]).start()


def _database() -> AbstractContextManager[Database]:
    return accounts(click.get_current_context().obj)


@contextmanager
def accounts(database_url: str | None) -> Iterator[Database]:
    from agent_memory.team.server.backend import open_backend

    with open_backend(Home(), database_url) as backend:
        yield backend.accounts
