"""`team.json`: the server, the key, and what this machine shares. Only its owner can read it."""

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
_LISTS = ("shares", "ending")
_PASTED_WITH = " \t\r\n\xa0\ufeff\u200b\"'`\u2018\u2019\u201c\u201d"  # from a chat, or an env file

_TYPES: dict[str, type | UnionType] = {
    **dict.fromkeys(("url", "key", "member", "project"), str),
    **dict.fromkeys(("agent_id", "directory", "era"), str | None),
    **dict.fromkeys(_LISTS, tuple),
    **dict.fromkeys(("sessions", "despite_seal"), bool),
}


class Share(NamedTuple):
    project: str
    scope: Scope
    sessions: bool  # whether they are sent too
    directory: str | None = None
    era: str | None = None  # as the server named it: another means that the sessions were removed
    despite_seal: bool = False  # the person shared it privately when it was already sealed

    def as_json(self) -> dict[str, Any]:
        shown = ("project", "scope", "sessions", "directory")
        return {name: getattr(self, name) for name in shown}


class Settings(NamedTuple):
    url: str
    key: str
    member: str = ""  # whose key it is, as the server last said
    agent_id: str | None = None
    shares: tuple[Share, ...] = ()
    ending: tuple[Share, ...] = ()  # unshared here, and still to be removed from the server

    def __repr__(self) -> str:
        return f"Settings({self.url!r}, member={self.member!r})"

    def share_of(self, project: str | None) -> Share | None:
        return next((share for share in self.shares if share.project == project), None)


def load(home: Home) -> Settings | None:
    """With what the environment overrides. What was saved for one server never goes to another."""
    kept, url = saved(home), os.environ.get(TEAM_URL_VARIABLE)
    key = os.environ.get(KEY_VARIABLE, "").strip(_PASTED_WITH)
    if url and (url := server_url(url)) != (kept and kept.url):
        kept = Settings(url, "")
    if kept and not (key or kept.key):
        raise UserError(f"The team server {kept.url} needs a key. Set {KEY_VARIABLE}.")
    return kept and kept._replace(key=checked_key(key or kept.key))


def save(home: Home, settings: Settings) -> None:
    from agent_memory.core.atomic import atomic_write

    lists = {name: [share._asdict() for share in getattr(settings, name)] for name in _LISTS}
    home.create()
    if home.team.exists():
        home.team.chmod(0o600)
    atomic_write(home.team, json.dumps(settings._asdict() | lists, indent=2).encode() + b"\n")


def update(home: Home, **changes: Any) -> Settings:
    """A key that the environment gives is not saved."""
    current = load(home)
    assert current, "only a member's settings are updated"
    kept = saved(home) or current._replace(key="")
    if kept.url != current.url:
        raise UserError(
            f"This machine has joined {kept.url}, and shares with no other server."
            f" Unset {TEAM_URL_VARIABLE}, or run `agent-memory team leave`."
        )
    save(home, kept._replace(**changes))
    return current._replace(**changes)


def checked_key(typed: str) -> str:
    key = typed.strip(_PASTED_WITH)
    if not (key.isascii() and key.isprintable() and key):
        raise UserError("That is not a key. One is amk_ and then letters, digits, - and _.")
    return key


def server_url(typed: str) -> str:
    """Refuses one to which the key would travel unencrypted."""
    try:
        url = urlsplit(typed.strip(_PASTED_WITH))
        host, _ = url.hostname, url.port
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


def saved(home: Home) -> Settings | None:
    try:
        document = json.loads(home.team.read_bytes())
        lists = {name: tuple(Share(**each) for each in document.get(name, ())) for name in _LISTS}
        settings = Settings(**document | lists)
        if not (field := _misfit(settings)):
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


def _misfit(settings: Settings) -> str | None:
    """The field, if any, that an edit has left unusable. "false" in quotes would count as true."""
    for record in [settings._asdict(), *map(Share._asdict, settings.shares + settings.ending)]:
        for name, value in record.items():
            if not (value in SCOPES if name == "scope" else isinstance(value, _TYPES[name])):
                return name
    return None
