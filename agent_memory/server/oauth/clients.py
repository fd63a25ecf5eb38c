"""The programs that have registered. Anyone can, so what they say of themselves is untrusted."""

import json
import re
from typing import NamedTuple
from urllib.parse import urlsplit

from agent_memory.errors import UserError
from agent_memory.knowledge.database import Database, Sql
from agent_memory.plain import one_line
from agent_memory.server.oauth.scopes import known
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


def shown_name(name: str | None) -> str:
    visible = "".join(char for char in name or "" if char.isprintable() or char.isspace())
    return one_line(visible)[:MAX_NAME] or "Unnamed client"


class Clients:
    def __init__(self, db: Database) -> None:
        self._db = db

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
        connections: dict[str, Connection] = {}
        with self._db.reading() as sql:
            for id, registration, scopes, approved_at, used_at in sql.rows(
                """SELECT client, registration, scopes, approved_at, used_at
                   FROM grants JOIN clients ON clients.id = client
                   WHERE approved_at IS NOT NULL AND expires_at > ? ORDER BY approved_at DESC""",
                sql.now(),
            ):
                first = Connection(Client(**json.loads(registration)), [], approved_at, None)
                so_far = connections.get(id, first)
                connections[id] = so_far._replace(
                    scopes=known([*so_far.scopes, *scopes.split()]),
                    used_at=max(so_far.used_at or 0, used_at or 0) or None,
                )
        return list(connections.values())

    def revoke(self, id: str) -> Client:
        """It stays registered, so that it can ask for consent again."""
        with self._db.writing() as sql:
            if not (client := self.get(id)):
                raise UserError(
                    f"No client has the id {id[:40]!r}. `agent-memory serve clients` lists them.",
                    "not_found",
                )
            end_grants(sql, "client = ?", id)
            sql.run("DELETE FROM client_readings WHERE client = ?", id)
            return client

    def readings(self, id: str) -> dict[str, int]:
        """The versions that it has read, which a local server would remember for its agent."""
        with self._db.reading() as sql:
            return dict(sql.rows("SELECT item, version FROM client_readings WHERE client = ?", id))

    def note_readings(self, id: str, versions: dict[str, int]) -> None:
        with self._db.writing() as sql:
            for item, version in versions.items():
                sql.run(
                    """INSERT INTO client_readings VALUES (?, ?, ?)
                       ON CONFLICT (client, item) DO UPDATE SET version = excluded.version""",
                    *(id, item, version),
                )


def end_grants(sql: Sql, where: str, value: object) -> None:
    sql.run(f"DELETE FROM tokens WHERE family IN (SELECT id FROM grants WHERE {where})", value)
    sql.run(f"DELETE FROM grants WHERE {where}", value)
