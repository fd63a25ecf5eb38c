"""A grant is one request for consent and, once approved, the family of tokens that follows."""

import json
from typing import Literal, NamedTuple

from agent_memory.accounts.credentials import digest, new_secret
from agent_memory.accounts.oauth_clients import end_grants
from agent_memory.accounts.principal import Principal, visitor_with
from agent_memory.core.errors import UserError
from agent_memory.store.ids import new_id
from agent_memory.store.knowledge import Database, Sql
from pipeline.clock import DAY, HOUR, MINUTE

Kind = Literal["code", "access", "refresh"]

ASKING_LIFE = 15 * MINUTE
LIFE: dict[Kind, int] = {"code": 5 * MINUTE, "access": HOUR, "refresh": 30 * DAY}


class Asking(NamedTuple):
    """What a client asked for."""

    client: str
    resource: str
    scopes: list[str]
    redirect_uri: str
    names_redirect: bool  # else that is the only one that it registered
    challenge: str
    state: str | None


class Token(NamedTuple):
    family: str  # its grant's id
    scopes: list[str]
    asking: Asking
    visitor: Principal  # who approved it


class Issued(NamedTuple):
    access: str
    refresh: str


class Grants:
    def __init__(self, db: Database) -> None:
        self._db = db

    def ask(self, asking: Asking, visitor: Principal) -> str:
        with self._db.writing() as sql:
            end_grants(sql, "expires_at <= ?", sql.now())
            sql.run(
                "INSERT INTO grants VALUES (?, ?, ?, '', NULL, NULL, ?, ?)",
                *(id := new_id("grant"), asking.client, json.dumps(asking._asdict())),
                *(sql.now() + ASKING_LIFE, visitor.key),
            )
        return id

    def unanswered(self, id: str, visitor: Principal) -> Asking:
        """Only whoever was asked can answer."""
        with self._db.reading() as sql:
            find = """SELECT asking FROM grants
                      WHERE id = ? AND member_key = ? AND approved_at IS NULL AND expires_at > ?"""
            if found := sql.rows(find, id, visitor.key, sql.now()):
                return Asking(**json.loads(found[0][0]))
        raise UserError(
            "This request has been answered or has expired. Connect again from the assistant.",
            "not_found",
        )

    def approve(self, id: str, visitor: Principal, scopes: list[str]) -> str:
        """Returns the code."""
        with self._db.writing() as sql:
            client = self.unanswered(id, visitor).client
            sql.run("UPDATE clients SET approved = 1 WHERE id = ?", client)
            approve = "UPDATE grants SET scopes = ?, approved_at = ? WHERE id = ?"
            sql.run(approve, " ".join(scopes), sql.now(), id)
            return _issue(sql, id, "code", scopes)

    def end(self, id: str) -> None:
        with self._db.writing() as sql:
            end_grants(sql, "id = ?", id)

    def token(self, kind: Kind, secret: str) -> Token | None:
        """A spent one too, so that `exchange` learns of its reuse."""
        with self._db.reading() as sql:
            found = sql.rows(
                """SELECT family, tokens.scopes, asking, member_key
                   FROM tokens JOIN grants ON id = family
                   WHERE digest = ? AND kind = ? AND tokens.expires_at > ?""",
                *(digest(secret), kind, sql.now()),
            )
            for family, scopes, asking, key in found:
                if visitor := visitor_with(sql, key):
                    return Token(family, scopes.split(), Asking(**json.loads(asking)), visitor)
        return None

    def exchange(self, kind: Kind, secret: str, scopes: list[str]) -> Issued | None:
        """Spends a code or a refresh token. One that comes twice was copied, so its family ends."""
        with self._db.writing() as sql:
            if not (token := self.token(kind, secret)):
                return None
            spend = "UPDATE tokens SET spent = 1, expires_at = ? WHERE digest = ? AND spent = 0"
            if not sql.run(spend, sql.now() + LIFE["refresh"], digest(secret)):
                self.end(token.family)
                return None
            sql.run("DELETE FROM tokens WHERE expires_at <= ?", sql.now())
            access = _issue(sql, token.family, "access", scopes)
            return Issued(access, _issue(sql, token.family, "refresh", token.scopes))

    def note_use(self, id: str) -> None:
        """To the minute, so that reading seldom writes."""
        is_stale = "id = ? AND coalesce(used_at, 0) <= ?"
        with self._db.reading() as sql:
            if not sql.rows(f"SELECT 1 FROM grants WHERE {is_stale}", id, sql.now() - MINUTE):
                return
        with self._db.writing() as sql:
            sql.run("UPDATE grants SET used_at = ? WHERE id = ?", sql.now(), id)


def _issue(sql: Sql, family: str, kind: Kind, scopes: list[str]) -> str:
    """A grant lasts as long as its latest token."""
    secret, expires_at = new_secret(), sql.now() + LIFE[kind]
    row = (digest(secret), family, kind, " ".join(scopes), expires_at)
    sql.run("INSERT INTO tokens VALUES (?, ?, ?, ?, ?, 0)", *row)
    sql.run("UPDATE grants SET expires_at = ? WHERE id = ?", expires_at, family)
    return secret
