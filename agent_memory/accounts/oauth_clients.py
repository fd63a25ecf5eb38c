"""The programs that have registered. Anyone can, so what they say of themselves is untrusted."""

import json
import re
from typing import NamedTuple
from urllib.parse import urlsplit

from agent_memory.accounts.oauth_scopes import known
from agent_memory.accounts.principal import OWNER, Principal
from agent_memory.core.errors import UserError
from agent_memory.core.text import one_line
from agent_memory.store.knowledge import Database, Sql
from pipeline.clock import DAY
from pipeline.text import storable

MAX_NAME = 60
MAX_UNAPPROVED = 200
UNAPPROVED_LIFE = DAY


class Client(NamedTuple):
    id: str
    name: str
    redirect_uris: list[str]
    grant_types: list[str]
    auth_method: str
    secret_digest: str | None

    @property
    def agent(self) -> str:
        """What its writes are attributed to. No name makes it pass for a local agent."""
        words = "-".join(re.findall("[a-z0-9]+", self.name.lower()))
        return f"web-{words[:30].rstrip('-') or 'client'}"

    @property
    def hosts(self) -> list[str]:
        """Unlike its name, it cannot lie about these."""
        return list(dict.fromkeys(urlsplit(uri).netloc for uri in self.redirect_uris))


class Connection(NamedTuple):
    """A client that has access."""

    client: Client
    scopes: list[str]
    approved_at: int
    used_at: int | None
    member: str | None  # for whom it acts, if not for the server's owner


def shown_name(name: str | None) -> str:
    visible = "".join(char for char in name or "" if char.isprintable() or char.isspace())
    return one_line(visible)[:MAX_NAME] or "Unnamed client"


class Clients:
    """A member lists and revokes only their own grants, and the server's owner everyone's.

    An assistant may register once for all its users, so a client belongs to nobody.
    """

    def __init__(self, db: Database, visitor: Principal = OWNER) -> None:
        self._db = db
        self._member = visitor.member

    def register(self, client: Client) -> None:
        """Those that nobody has approved or is being asked about make way, oldest first."""
        with self._db.writing() as sql:
            waiting = sql.rows(
                """SELECT id, registered_at FROM clients WHERE approved = 0
                   AND id NOT IN (SELECT client FROM grants WHERE expires_at > ?)
                   ORDER BY 2 DESC""",
                sql.now(),
            )
            for count, (id, at) in enumerate(waiting, 1):
                if count >= MAX_UNAPPROVED or at <= sql.now() - UNAPPROVED_LIFE:
                    end_grants(sql, "client = ?", id)
                    sql.run("DELETE FROM clients WHERE id = ?", id)
            sql.run(
                "INSERT INTO clients VALUES (?, ?, ?, 0)",
                *(client.id, json.dumps(client._asdict()), sql.now()),
            )

    def get(self, id: str) -> Client | None:
        with self._db.reading() as sql:
            found = sql.rows("SELECT registration FROM clients WHERE id = ?", storable(id))
            return Client(**json.loads(found[0][0])) if found else None

    def connected(self) -> list[Connection]:
        """The latest first."""
        connections: dict[tuple[str, str | None], Connection] = {}
        is_theirs, member = self._is_theirs()
        with self._db.reading() as sql:
            for id, registration, scopes, approved_at, used_at, name in sql.rows(
                f"""SELECT client, registration, scopes, approved_at, used_at, name
                    FROM grants JOIN clients ON clients.id = client
                    LEFT JOIN member_keys ON member_keys.id = member_key
                    LEFT JOIN members ON members.id = member
                    WHERE approved_at IS NOT NULL AND expires_at > ? AND revoked_at IS NULL
                    AND {is_theirs} ORDER BY approved_at DESC""",
                *(sql.now(), *member),
            ):
                first = Connection(Client(**json.loads(registration)), [], approved_at, None, name)
                so_far = connections.get((id, name), first)
                connections[id, name] = so_far._replace(
                    scopes=known([*so_far.scopes, *scopes.split()]),
                    used_at=max(so_far.used_at or 0, used_at or 0) or None,
                )
        return list(connections.values())

    def revoke(self, id: str) -> Client:
        """It stays registered, so that it can ask for consent again."""
        with self._db.writing() as sql:
            is_theirs, member = self._is_theirs()
            client = self.get(id)
            ended = client and end_grants(sql, f"client = ? AND {is_theirs}", id, *member)
            if not client or (member and not ended):
                advice = "" if member else " `agent-memory serve clients` lists them."
                raise UserError(f"No client has the id {id[:40]!r}.{advice}", "not_found")
            readers = self._reader(id) if member else f"{id}%"
            sql.run("DELETE FROM client_readings WHERE client LIKE ?", readers)
            return client

    def readings(self, id: str) -> dict[str, int]:
        """The versions that it has read, which a local server would remember for its agent."""
        with self._db.reading() as sql:
            find = "SELECT item, version FROM client_readings WHERE client = ?"
            return dict(sql.rows(find, self._reader(id)))

    def note_readings(self, id: str, versions: dict[str, int]) -> None:
        with self._db.writing() as sql:
            for item, version in versions.items():
                sql.run(
                    """INSERT INTO client_readings VALUES (?, ?, ?)
                       ON CONFLICT (client, item) DO UPDATE SET version = excluded.version""",
                    *(self._reader(id), item, version),
                )

    def _reader(self, id: str) -> str:
        return f"{id} {self._member.id}" if self._member else id

    def _is_theirs(self) -> tuple[str, list[str]]:
        """A test of a grant, and its parameters."""
        if not self._member:
            return "1 = 1", []
        return "member_key IN (SELECT id FROM member_keys WHERE member = ?)", [self._member.id]


def end_grants(sql: Sql, where: str, *values: object) -> int:
    sql.run(f"DELETE FROM tokens WHERE family IN (SELECT id FROM grants WHERE {where})", *values)
    return sql.run(f"DELETE FROM grants WHERE {where}", *values)
