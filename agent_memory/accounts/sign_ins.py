"""A link from the command line signs one browser in."""

from urllib.parse import quote

from agent_memory.accounts.credentials import digest, new_secret
from agent_memory.accounts.principal import OWNER, Principal, visitor_with
from agent_memory.core.errors import UserError
from agent_memory.store.knowledge import Database
from pipeline.clock import DAY, MINUTE

SIGN_IN_PATH = "/sign-in"
LINK_LIFE = 15 * MINUTE
SIGN_IN_LIFE = 14 * DAY


def link_to(url: str, token: str) -> str:
    return f"{url}{SIGN_IN_PATH}?token={quote(token, safe='')}"


class SignIns:
    def __init__(self, db: Database) -> None:
        self._db = db

    def note_address(self, url: str) -> None:
        with self._db.writing() as sql:
            sql.run("DELETE FROM served_addresses")
            sql.run("INSERT INTO served_addresses VALUES (?, ?)", url, sql.now())

    def last_address(self) -> str:
        with self._db.reading() as sql:
            if found := sql.rows("SELECT url FROM served_addresses"):
                return str(found[0][0])
        raise UserError("There is no server to sign in to. Start one with `agent-memory serve`.")

    def new_link(self, url: str) -> str:
        """The owner's."""
        return link_to(url, self.new_token(OWNER.key))

    def new_token(self, key: str) -> str:
        token = new_secret()
        with self._db.writing() as sql:
            sql.run("DELETE FROM sign_in_links WHERE expires_at <= ?", sql.now())
            row = (digest(token), sql.now() + LINK_LIFE, key)
            sql.run("INSERT INTO sign_in_links VALUES (?, ?, ?)", *row)
        return token

    def invited(self, token: str) -> Principal | None:
        """Whom an unused link would sign in."""
        return self._visitor("sign_in_links WHERE digest = ?", digest(token))

    def sign_in(self, token: str, origin: str) -> str | None:
        """Uses up a link, and gives the browser's cookie."""
        with self._db.writing() as sql:
            if not (visitor := self.invited(token)):
                return None
            sql.run("DELETE FROM sign_in_links WHERE digest = ?", digest(token))
            return self.admit(visitor.key, origin)

    def admit(self, key: str, origin: str) -> str:
        """Gives the browser's cookie."""
        cookie = new_secret()
        with self._db.writing() as sql:
            sql.run("DELETE FROM sign_ins WHERE expires_at <= ?", sql.now())
            row = (digest(cookie), origin, sql.now() + SIGN_IN_LIFE, key)
            sql.run("INSERT INTO sign_ins VALUES (?, ?, ?, ?)", *row)
        return cookie

    def signed_in(self, cookie: str, origin: str) -> Principal | None:
        return self._visitor("sign_ins WHERE digest = ? AND origin = ?", digest(cookie), origin)

    def sign_out(self, cookie: str) -> None:
        with self._db.writing() as sql:
            sql.run("DELETE FROM sign_ins WHERE digest = ?", digest(cookie))

    def sign_out_all(self) -> int:
        """Cancels unused links too. Returns how many browsers were signed in."""
        with self._db.writing() as sql:
            sql.run("DELETE FROM sign_in_links")
            return sql.run("DELETE FROM sign_ins WHERE expires_at > ?", sql.now())

    def _visitor(self, source: str, *parameters: object) -> Principal | None:
        find = f"SELECT member_key FROM {source} AND expires_at > ?"
        with self._db.reading() as sql:
            found = sql.rows(find, *parameters, sql.now())
            return visitor_with(sql, found[0][0]) if found else None
