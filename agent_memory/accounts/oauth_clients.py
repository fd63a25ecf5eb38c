"""The OAuth clients that have registered with a server, and the access that each has.

Anyone can register, so what a client says of itself is untrusted.
"""

import json
import re
from typing import NamedTuple
from urllib.parse import urlsplit

from agent_memory.accounts.oauth_scopes import known_scopes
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
    """A registered OAuth client. It is stored as JSON with these field names."""

    id: str
    name: str
    redirect_uris: list[str]
    grant_types: list[str]
    auth_method: str
    secret_digest: str | None

    @property
    def agent(self) -> str:
        """The agent name that its writes are attributed to. It cannot pass for a local agent."""
        words = "-".join(re.findall("[a-z0-9]+", self.name.lower()))
        return f"web-{words[:30].rstrip('-') or 'client'}"

    @property
    def hosts(self) -> list[str]:
        """The hosts that it redirects to. Unlike its name, it cannot lie about these."""
        return list(dict.fromkeys(urlsplit(uri).netloc for uri in self.redirect_uris))


class Connection(NamedTuple):
    """A client's access for one person, summed over the grants that they approved."""

    client: Client
    scopes: list[str]
    approved_at: int
    used_at: int | None
    member: str | None  # for whom it acts, if not for the server's owner


def sanitize_name(name: str | None) -> str:
    """Return a client's name as one short line of visible characters."""
    visible = "".join(char for char in name or "" if char.isprintable() or char.isspace())
    return one_line(visible)[:MAX_NAME] or "Unnamed client"


class Clients:
    """Registers, lists and revokes OAuth clients, on behalf of one principal.

    A member lists and revokes only their own grants, and the server's owner everyone's. An
    assistant may register once for all its users, so a client belongs to nobody.
    """

    def __init__(self, db: Database, principal: Principal = OWNER) -> None:
        self._db = db
        self._member = principal.member

    def register(self, client: Client) -> None:
        """Store a new client, and drop the oldest of those that nobody has approved.

        A client whose consent page is still open is never dropped.
        """
        with self._db.writing() as sql:
            unapproved = sql.rows(
                """SELECT id, registered_at FROM clients WHERE approved = 0
                   AND id NOT IN (SELECT client FROM grants WHERE expires_at > ?)
                   ORDER BY 2 DESC""",
                sql.now(),
            )
            for count, (id, at) in enumerate(unapproved, 1):
                if count >= MAX_UNAPPROVED or at <= sql.now() - UNAPPROVED_LIFE:
                    end_grants(sql, "client = ?", id)
                    sql.run("DELETE FROM clients WHERE id = ?", id)
            sql.run(
                "INSERT INTO clients VALUES (?, ?, ?, 0)",
                client.id,
                json.dumps(client._asdict()),
                sql.now(),
            )

    def get(self, id: str) -> Client | None:
        with self._db.reading() as sql:
            found = sql.rows("SELECT registration FROM clients WHERE id = ?", storable(id))
            return Client(**json.loads(found[0][0])) if found else None

    def connected(self) -> list[Connection]:
        """Return the clients that have access, the most recently approved first."""
        connections: dict[tuple[str, str | None], Connection] = {}
        is_own, parameters = self._own_grants()
        with self._db.reading() as sql:
            for id, registration, scopes, approved_at, used_at, name in sql.rows(
                f"""SELECT client, registration, scopes, approved_at, used_at, name
                    FROM grants JOIN clients ON clients.id = client
                    LEFT JOIN member_keys ON member_keys.id = member_key
                    LEFT JOIN members ON members.id = member
                    WHERE approved_at IS NOT NULL AND expires_at > ? AND revoked_at IS NULL
                    AND {is_own} ORDER BY approved_at DESC""",
                sql.now(),
                *parameters,
            ):
                first = Connection(
                    client=Client(**json.loads(registration)),
                    scopes=[],
                    approved_at=approved_at,
                    used_at=None,
                    member=name,
                )
                merged = connections.get((id, name), first)
                connections[id, name] = merged._replace(
                    scopes=known_scopes([*merged.scopes, *scopes.split()]),
                    used_at=max(merged.used_at or 0, used_at or 0) or None,
                )
        return list(connections.values())

    def revoke(self, id: str) -> Client:
        """End a client's access. It stays registered, so that it can ask for consent again."""
        with self._db.writing() as sql:
            is_own, parameters = self._own_grants()
            client = self.get(id)
            ended = client and end_grants(sql, f"client = ? AND {is_own}", id, *parameters)
            if not client or (self._member and not ended):
                advice = "" if self._member else " `agent-memory serve clients` lists them."
                raise UserError(f"No client has the id {id[:40]!r}.{advice}", "not_found")
            readers = self._reader_id(id) if self._member else f"{id}%"
            sql.run("DELETE FROM client_readings WHERE client LIKE ?", readers)
            return client

    def read_versions(self, id: str) -> dict[str, int]:
        """Return the version of each memory that a client last read.

        A local MCP server keeps these in memory for its agent, but a remote request stands alone.
        """
        with self._db.reading() as sql:
            find = "SELECT item, version FROM client_readings WHERE client = ?"
            return dict(sql.rows(find, self._reader_id(id)))

    def record_read_versions(self, id: str, versions: dict[str, int]) -> None:
        """Store the versions of memories that a client has just read."""
        with self._db.writing() as sql:
            for item, version in versions.items():
                sql.run(
                    """INSERT INTO client_readings VALUES (?, ?, ?)
                       ON CONFLICT (client, item) DO UPDATE SET version = excluded.version""",
                    *(self._reader_id(id), item, version),
                )

    def _reader_id(self, id: str) -> str:
        """Return the id under which read versions are stored: the client's, and any member's."""
        return f"{id} {self._member.id}" if self._member else id

    def _own_grants(self) -> tuple[str, list[str]]:
        """Return an SQL condition for the grants that the principal manages, and its parameters."""
        if not self._member:
            return "1 = 1", []
        return "member_key IN (SELECT id FROM member_keys WHERE member = ?)", [self._member.id]


def end_grants(sql: Sql, where: str, *values: object) -> int:
    """Delete the grants that match an SQL condition, with their tokens. Return how many."""
    sql.run(f"DELETE FROM tokens WHERE family IN (SELECT id FROM grants WHERE {where})", *values)
    return sql.run(f"DELETE FROM grants WHERE {where}", *values)
