"""The `serve` command, and its subcommands for sign-in links and MCP clients.

`setup` and `--help` load this module, so each command imports the server's code when it runs.
"""

import threading
import webbrowser
from typing import TYPE_CHECKING

import click

from agent_memory.app.person_only import require_person_if_private
from agent_memory.cli import options
from agent_memory.cli.terminal import show, show_json, show_table, tell
from agent_memory.core.home import Home
from agent_memory.core.text import format_count
from agent_memory.core.times import duration, local_time, rfc3339
from sinks.errors import REPAIR_ADVICE

if TYPE_CHECKING:
    from agent_memory.accounts.oauth_clients import Connection

DEFAULT_PORT = 7411

_open_option = click.option(
    "--open", "open_browser", is_flag=True, help="Open the sign-in link in a browser."
)


@click.group(invoke_without_command=True, subcommand_metavar="[COMMAND]")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=DEFAULT_PORT,
    help="Listen on this port. 0 picks any free port.",
)
@click.option(
    "--host",
    default="127.0.0.1",
    metavar="ADDRESS",
    help="Listen on this address. Any but a loopback address needs --public-url.",
)
@click.option(
    "--public-url",
    metavar="URL",
    help="Answer to this HTTPS address, which is that of your tunnel or proxy.",
)
@options.database_url
@_open_option
@click.pass_context
def serve(
    ctx: click.Context,
    port: int,
    host: str,
    public_url: str | None,
    database_url: str | None,
    open_browser: bool,
) -> None:
    """Read your history in a browser and from web assistants, or serve a team.

    This serves the viewer, MCP at /mcp and the team API, until you press Ctrl-C. Nothing can be
    read without signing in or a member's key.
    """
    if ctx.invoked_subcommand:
        ctx.obj = database_url
        return
    require_person_if_private("start the viewer")
    from agent_memory.app.serve import open_server_storage, server_lock
    from agent_memory.server.address import Address, public_origin, refuse_unencrypted
    from agent_memory.server.main import listen, log_to_stderr, web_server

    home, _ = options.load_settings()
    refuse_unencrypted(host, public_url)
    origin = public_origin(public_url) if public_url else None
    with (
        server_lock(home),
        listen(host, port) as listener,
        open_server_storage(home, database_url) as storage,
    ):
        from agent_memory.server.asgi import build_app  # slow, so a busy port is reported first

        if storage.is_damaged:
            tell(f"{home.knowledge} is damaged, so only the link below signs in. {REPAIR_ADVICE}")
        address = Address(port=listener.getsockname()[1], host=host, public_url=origin)
        server = web_server(build_app(home, address, storage.backend, sign_ins=storage.sign_ins))
        storage.sign_ins.record_address(address.url)
        local_port = f" (port {address.port} here)" if origin else ""
        tell(f"Serving {address.url}{local_port}, with MCP at /mcp. Ctrl-C stops.")
        show_sign_in_link(storage.sign_ins.new_link(address.url), open_browser)
        log_to_stderr()
        server.run([listener])


@serve.command()
@_open_option
@options.json
def link(open_browser: bool, json: bool) -> None:
    """Print a new sign-in link for the server."""
    from agent_memory.app.serve import new_sign_in_link

    require_person_if_private("sign in to the viewer")
    show_sign_in_link(new_sign_in_link(Home(), _database_url()), open_browser, json)


@serve.command()
@options.json
def clients(json: bool) -> None:
    """List the MCP clients that have access."""
    from agent_memory.app.serve import list_connections

    connections = list_connections(Home(), _database_url())
    if json:
        show_json({"clients": list(map(_as_json, connections))})
    elif connections:
        heading = ["ID", "NAME", "REDIRECTS TO", "LAST USED", "SCOPES"]
        show_table([heading, *map(_row, connections)], cut=False)
    else:
        show("No client has access.")


def _as_json(connection: "Connection") -> dict[str, object]:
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


def _row(connection: "Connection") -> list[str]:
    client = connection.client
    used = local_time(connection.used_at) if connection.used_at else "never"
    name = f"{client.name}, for {connection.member}" if connection.member else client.name
    return [client.id, name, ", ".join(client.hosts), used, " ".join(connection.scopes)]


@serve.command()
@click.argument("id")
def revoke(id: str) -> None:
    """End the access of the MCP client ID at once. `serve clients` lists the ids."""
    from agent_memory.app.serve import revoke_client

    client = revoke_client(Home(), _database_url(), id)
    show(f"Revoked {client.name}.")


@serve.command("sign-out")
def sign_out() -> None:
    """Sign every browser out, and cancel unused links."""
    from agent_memory.app.serve import sign_out_all

    count = sign_out_all(Home(), _database_url())
    show(f"Signed out {format_count(count, 'browser')}.")


def show_sign_in_link(
    url: str, open_browser: bool, json: bool = False, command: str = "serve link"
) -> None:
    """Print a sign-in link, and perhaps open it. `command` is the one that prints another."""
    from agent_memory.accounts.sign_ins import LINK_LIFE

    if json:
        show_json({"link": url})
    else:
        tell(
            f"This link signs one browser in, within {duration(LINK_LIFE)}."
            f" `agent-memory {command}` prints another."
        )
        show(url)
    if open_browser:  # some browsers return only when they are closed
        threading.Thread(target=webbrowser.open, args=[url]).start()


def _database_url() -> str | None:
    """Return the --database-url that was given to `serve`, before its subcommand."""
    url: str | None = click.get_current_context().obj
    return url
