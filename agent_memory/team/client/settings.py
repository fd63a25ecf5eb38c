"""Reads and writes `team.json`: the server, the key, and what this machine shares.

Only the file's owner can read it.
"""

import json
import os
from types import UnionType
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.core.paths import TEAM_URL_VARIABLE
from agent_memory.team.protocol import SCOPES, Scope

KEY_VARIABLE = "AGENT_MEMORY_API_KEY"
PERSONAL = ""  # as a project: the memory that applies everywhere
_SHARE_LISTS = ("shares", "ending")
# What comes along when a key or an address is pasted from a chat or an env file.
_STRAY_CHARACTERS = " \t\r\n\xa0\ufeff\u200b\"'`\u2018\u2019\u201c\u201d"

# Checked by hand, not with `pipeline.records`: a member's hooks load this module, and importing
# msgspec would slow each of them down.
_TYPES: dict[str, type | UnionType] = {
    "url": str,
    "key": str,
    "member": str,
    "agent_id": str | None,
    "shares": tuple,
    "ending": tuple,
    "project": str,
    "sessions": bool,
    "directory": str | None,
    "era": str | None,
    "despite_seal": bool,
}


class Share(NamedTuple):
    """A project that this machine sends to the team's space or to the member's private one."""

    project: str
    scope: Scope
    sessions: bool  # whether the project's sessions are sent too
    directory: str | None = None
    era: str | None = None  # an id from the server, which changes when it removes the sessions
    despite_seal: bool = False  # the person shared it privately when it was already sealed

    @property
    def identity(self) -> tuple[str, Scope]:
        """The project and scope, which two versions of one share have in common."""
        return self.project, self.scope

    def as_json(self) -> dict[str, Any]:
        """Return the fields that `--json` shows."""
        shown = ("project", "scope", "sessions", "directory")
        return {name: getattr(self, name) for name in shown}


class Settings(NamedTuple):
    """The contents of `team.json`. Its repr leaves out the key."""

    url: str
    key: str
    member: str = ""  # whose key it is, as the server last said
    agent_id: str | None = None
    shares: tuple[Share, ...] = ()
    ending: tuple[Share, ...] = ()  # unshared here, and still to be removed from the server

    def __repr__(self) -> str:
        return f"Settings({self.url!r}, member={self.member!r})"

    @property
    def credentials(self) -> tuple[str, str]:
        """The server's address and the key."""
        return self.url, self.key

    def share_of(self, project: str | None) -> Share | None:
        """Return a project's share, or None if it is not shared."""
        return next((share for share in self.shares if share.project == project), None)


def load(home: Home) -> Settings | None:
    """Return the settings with the environment's overrides, or None on a machine in no team.

    A key or a share that was saved for one server is never used with another.
    """
    settings = load_saved(home)
    if url := os.environ.get(TEAM_URL_VARIABLE):
        url = server_url(url)
        if not settings or settings.url != url:
            settings = Settings(url=url, key="")
    if not settings:
        return None
    key = os.environ.get(KEY_VARIABLE, "").strip(_STRAY_CHARACTERS) or settings.key
    if not key:
        raise UserError(f"The team server {settings.url} needs a key. Set {KEY_VARIABLE}.")
    return settings._replace(key=parse_key(key))


def save(home: Home, settings: Settings) -> None:
    """Replace `team.json` atomically."""
    from agent_memory.core.atomic import atomic_write

    lists = {name: [share._asdict() for share in getattr(settings, name)] for name in _SHARE_LISTS}
    home.create()
    if home.team.exists():
        home.team.chmod(0o600)
    atomic_write(home.team, json.dumps(settings._asdict() | lists, indent=2).encode() + b"\n")


def update(home: Home, **changes: Any) -> Settings:
    """Save changes and return the new settings. A key from the environment is not saved."""
    current = load(home)
    assert current, "only a member's settings are updated"
    stored = load_saved(home) or current._replace(key="")
    if stored.url != current.url:
        raise UserError(
            f"This machine has joined {stored.url}, and shares with no other server."
            f" Unset {TEAM_URL_VARIABLE}, or run `agent-memory team leave`."
        )
    save(home, stored._replace(**changes))
    return current._replace(**changes)


def parse_key(text: str) -> str:
    """Return a key without the quotes and spaces around it. Raises UserError if it is no key."""
    key = text.strip(_STRAY_CHARACTERS)
    if not (key.isascii() and key.isprintable() and key):
        raise UserError("That is not a key. One is amk_ and then letters, digits, - and _.")
    return key


def server_url(text: str) -> str:
    """Return a server's address as scheme and host. Refuses plain HTTP beyond this machine."""
    try:
        url = urlsplit(text.strip(_STRAY_CHARACTERS))
        host = url.hostname
        _ = url.port  # raises ValueError if it is not a port number
    except ValueError:
        host = None
    if not host or url.scheme not in ("http", "https") or url.username or url.query:
        raise UserError("A team server's address looks like https://memory.example.com.")
    if url.scheme == "http" and not _is_loopback(host):
        raise UserError(
            f"Plain HTTP to {host} is refused: your key and history would cross the network"
            " unencrypted. Use the server's https:// address."
        )
    return f"{url.scheme}://{url.netloc.lower()}"


def _is_loopback(host: str) -> bool:
    from ipaddress import ip_address

    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def load_saved(home: Home) -> Settings | None:
    """Return what `team.json` holds, or None if it is missing. Raises UserError if damaged."""
    try:
        document = json.loads(home.team.read_bytes())
        lists = {
            name: tuple(Share(**each) for each in document.get(name, ())) for name in _SHARE_LISTS
        }
        settings = Settings(**document | lists)
        field = _invalid_field(settings)
        if not field:
            return settings._replace(url=server_url(settings.url), key=settings.key.strip())
        fault = f"`{field}` cannot have that value"
    except FileNotFoundError:
        return None
    except json.JSONDecodeError as error:
        fault = f"it is not JSON, at line {error.lineno}"
    except (ValueError, TypeError, AttributeError):
        fault = "a field is missing or unknown"
    raise UserError(
        f"{home.team} is damaged: {fault}. Correct it, or delete it and run"
        " `agent-memory team join` again."
    )


def _invalid_field(settings: Settings) -> str | None:
    """Return the name of a field with a wrong type, such as "false" in quotes, or None."""
    for record in [settings._asdict(), *map(Share._asdict, settings.shares + settings.ending)]:
        for name, value in record.items():
            is_valid = value in SCOPES if name == "scope" else isinstance(value, _TYPES[name])
            if not is_valid:
                return name
    return None
