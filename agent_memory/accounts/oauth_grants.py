"""OAuth grants. A grant is one request for consent and, once approved, the tokens that follow."""

import json
from typing import Literal, NamedTuple

from agent_memory.accounts.credentials import digest, new_secret
from agent_memory.accounts.oauth_clients import end_grants
from agent_memory.accounts.principal import Principal, principal_for_key
from agent_memory.core.errors import UserError
from agent_memory.store.ids import new_id
from agent_memory.store.knowledge import Database, Sql
from pipeline.clock import DAY, HOUR, MINUTE

TokenKind = Literal["code", "access", "refresh"]

CONSENT_LIFE = 15 * MINUTE
TOKEN_LIFE: dict[TokenKind, int] = {"code": 5 * MINUTE, "access": HOUR, "refresh": 30 * DAY}
# Clients refresh in parallel, so a refresh token still works for this long after its first use.
REFRESH_GRACE = 2 * MINUTE


class ConsentRequest(NamedTuple):
    """What a client asked for. It is stored as JSON with these field names."""

    client: str
    resource: str
    scopes: list[str]
    redirect_uri: str
    names_redirect: bool  # false if the client left it out, having registered only one
    challenge: str
    state: str | None


class Token(NamedTuple):
    """What an authorization code, an access token or a refresh token stands for."""

    grant_id: str
    scopes: list[str]
    consent: ConsentRequest
    principal: Principal  # who approved it


class TokenPair(NamedTuple):
    """The secrets of a new access token and its refresh token."""

    access: str
    refresh: str


class Grants:
    """Stores requests for consent, and issues and checks their tokens."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def request_consent(self, consent: ConsentRequest, principal: Principal) -> str:
        """Store a request that waits for the principal's answer, and return its grant's id."""
        id = new_id("grant")
        with self._db.writing() as sql:
            end_grants(sql, "expires_at <= ?", sql.now())
            sql.run(
                "INSERT INTO grants VALUES (?, ?, ?, '', NULL, NULL, ?, ?)",
                id,
                consent.client,
                json.dumps(consent._asdict()),
                sql.now() + CONSENT_LIFE,
                principal.key_id,
            )
        return id

    def pending_request(self, id: str, principal: Principal) -> ConsentRequest:
        """Return an unanswered request. Raises UserError unless it was put to this principal."""
        with self._db.reading() as sql:
            find = """SELECT asking FROM grants
                      WHERE id = ? AND member_key = ? AND approved_at IS NULL AND expires_at > ?"""
            if found := sql.rows(find, id, principal.key_id, sql.now()):
                return ConsentRequest(**json.loads(found[0][0]))
        raise UserError(
            "This request has been answered or has expired. Connect again from the assistant.",
            "not_found",
        )

    def approve(self, id: str, principal: Principal, scopes: list[str]) -> str:
        """Approve a request for some OAuth scopes, and return the authorization code.

        The client loses any other scope that the same person granted it before.
        """
        with self._db.writing() as sql:
            client = self.pending_request(id, principal).client
            sql.run("UPDATE clients SET approved = 1 WHERE id = ?", client)
            _narrow_earlier_grants(sql, client, principal, scopes)
            approve = "UPDATE grants SET scopes = ?, approved_at = ? WHERE id = ?"
            sql.run(approve, " ".join(scopes), sql.now(), id)
            return _issue(sql, id, "code", scopes)

    def end(self, id: str) -> None:
        """Delete a grant and all its tokens."""
        with self._db.writing() as sql:
            end_grants(sql, "id = ?", id)

    def token(self, kind: TokenKind, secret: str) -> Token | None:
        """Look up an unexpired token. A spent one is returned too, so `exchange` sees its reuse."""
        with self._db.reading() as sql:
            found = sql.rows(
                """SELECT family, tokens.scopes, asking, member_key
                   FROM tokens JOIN grants ON id = family
                   WHERE digest = ? AND kind = ? AND tokens.expires_at > ?""",
                digest(secret),
                kind,
                sql.now(),
            )
            for grant_id, scopes, consent, key_id in found:
                if principal := principal_for_key(sql, key_id):
                    return Token(
                        grant_id=grant_id,
                        scopes=scopes.split(),
                        consent=ConsentRequest(**json.loads(consent)),
                        principal=principal,
                    )
        return None

    def exchange(self, kind: TokenKind, secret: str, scopes: list[str]) -> TokenPair | None:
        """Spend a code or a refresh token, and return new tokens, or None if it is not valid.

        One that is presented again has been copied, so its whole grant is ended. The exception is
        a refresh token within `REFRESH_GRACE` of its first use.
        """
        with self._db.writing() as sql:
            if not (token := self.token(kind, secret)):
                return None
            spend = "UPDATE tokens SET spent = 1, expires_at = ? WHERE digest = ? AND spent = 0"
            is_first_use = sql.run(spend, sql.now() + TOKEN_LIFE["refresh"], digest(secret))
            if not (is_first_use or (kind == "refresh" and _was_just_spent(sql, secret))):
                self.end(token.grant_id)
                return None
            sql.run("DELETE FROM tokens WHERE expires_at <= ?", sql.now())
            scopes = [scope for scope in scopes if scope in token.scopes]  # it may have lost some
            access = _issue(sql, token.grant_id, "access", scopes)
            return TokenPair(access, _issue(sql, token.grant_id, "refresh", token.scopes))

    def record_use(self, id: str) -> None:
        """Record when a grant was last used, to the minute, so that reading seldom writes."""
        is_stale = "id = ? AND coalesce(used_at, 0) <= ?"
        with self._db.reading() as sql:
            if not sql.rows(f"SELECT 1 FROM grants WHERE {is_stale}", id, sql.now() - MINUTE):
                return
        with self._db.writing() as sql:
            sql.run("UPDATE grants SET used_at = ? WHERE id = ?", sql.now(), id)


def _was_just_spent(sql: Sql, secret: str) -> bool:
    """Return whether a spent token is in its grace period. Its expiry says when it was spent."""
    [(expires_at,)] = sql.rows("SELECT expires_at FROM tokens WHERE digest = ?", digest(secret))
    spent_at: int = expires_at - TOKEN_LIFE["refresh"]
    return sql.now() < spent_at + REFRESH_GRACE


def _narrow_earlier_grants(sql: Sql, client: str, principal: Principal, allowed: list[str]) -> None:
    """Remove other scopes from a person's grants to a client, and end those left with none."""

    def narrowed(scopes: str) -> str:
        return " ".join(scope for scope in scopes.split() if scope in allowed)

    for id, scopes in sql.rows(
        """SELECT grants.id, scopes FROM grants LEFT JOIN member_keys ON member_keys.id = member_key
           WHERE client = ? AND approved_at IS NOT NULL AND coalesce(member, member_key) = ?""",
        client,
        principal.member.id if principal.member else "",
    ):
        if not narrowed(scopes):
            end_grants(sql, "id = ?", id)
        sql.run("UPDATE grants SET scopes = ? WHERE id = ?", narrowed(scopes), id)
        for (held,) in sql.rows("SELECT DISTINCT scopes FROM tokens WHERE family = ?", id):
            update = "UPDATE tokens SET scopes = ? WHERE family = ? AND scopes = ?"
            sql.run(update, narrowed(held), id, held)


def _issue(sql: Sql, grant_id: str, kind: TokenKind, scopes: list[str]) -> str:
    """Store a new token and return its secret. A grant lasts as long as its latest token."""
    secret = new_secret()
    expires_at = sql.now() + TOKEN_LIFE[kind]
    row = (digest(secret), grant_id, kind, " ".join(scopes), expires_at)
    sql.run("INSERT INTO tokens VALUES (?, ?, ?, ?, ?, 0)", *row)
    sql.run("UPDATE grants SET expires_at = ? WHERE id = ?", expires_at, grant_id)
    return secret
