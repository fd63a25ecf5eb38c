"""A link from the command line signs one browser in."""

from agent_memory.errors import UserError
from agent_memory.knowledge.database import Database
from agent_memory.server.credentials import digest, new_secret
from pipeline.clock import DAY, MINUTE

SIGN_IN_PATH = "/sign-in"
LINK_LIFE = 15 * MINUTE
SIGN_IN_LIFE = 14 * DAY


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
        token = new_secret()
        with self._db.writing() as sql:
            sql.run("DELETE FROM sign_in_links WHERE expires_at <= ?", sql.now())
            sql.run("INSERT INTO sign_in_links VALUES (?, ?)", digest(token), sql.now() + LINK_LIFE)
        return f"{url}{SIGN_IN_PATH}?token={token}"

    def is_unused(self, token: str) -> bool:
        with self._db.reading() as sql:
            find = "SELECT 1 FROM sign_in_links WHERE digest = ? AND expires_at > ?"
            return bool(sql.rows(find, digest(token), sql.now()))

    def sign_in(self, token: str, origin: str) -> str | None:
        """Uses up a link, and gives the browser's cookie."""
        cookie = new_secret()
        with self._db.writing() as sql:
            use = "DELETE FROM sign_in_links WHERE digest = ? AND expires_at > ?"
            if not sql.run(use, digest(token), now := sql.now()):
                return None
            sql.run("DELETE FROM sign_ins WHERE expires_at <= ?", now)
            sql.run(
                "INSERT INTO sign_ins VALUES (?, ?, ?)", digest(cookie), origin, now + SIGN_IN_LIFE
            )
        return cookie

    def is_signed_in(self, cookie: str, origin: str) -> bool:
        with self._db.reading() as sql:
            find = "SELECT 1 FROM sign_ins WHERE digest = ? AND origin = ? AND expires_at > ?"
            return bool(sql.rows(find, digest(cookie), origin, sql.now()))

    def sign_out(self, cookie: str) -> None:
        with self._db.writing() as sql:
            sql.run("DELETE FROM sign_ins WHERE digest = ?", digest(cookie))

    def sign_out_all(self) -> int:
        """Cancels unused links too. Returns how many browsers were signed in."""
        with self._db.writing() as sql:
            sql.run("DELETE FROM sign_in_links")
            return sql.run("DELETE FROM sign_ins WHERE expires_at > ?", sql.now())
