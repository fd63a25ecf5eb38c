"""Sign-in links, each of which signs one browser in, and the cookies of signed-in browsers."""

from urllib.parse import quote

from agent_memory.accounts.credentials import digest, new_secret
from agent_memory.accounts.principal import OWNER, Principal, principal_for_key
from agent_memory.core.errors import UserError
from agent_memory.store.knowledge import Database
from pipeline.clock import DAY, MINUTE

SIGN_IN_PATH = "/sign-in"
LINK_LIFE = 15 * MINUTE
SIGN_IN_LIFE = 14 * DAY


def link_to(url: str, token: str) -> str:
    """Return the sign-in link for a token, at a server's address."""
    return f"{url}{SIGN_IN_PATH}?token={quote(token, safe='')}"


class SignIns:
    """Stores sign-in links and cookies, as hashes, and the address that links should name."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def record_address(self, url: str) -> None:
        """Remember where the server is running, so that other commands can print links to it."""
        with self._db.writing() as sql:
            sql.run("DELETE FROM served_addresses")
            sql.run("INSERT INTO served_addresses VALUES (?, ?)", url, sql.now())

    def last_address(self) -> str:
        """Return the address that the server last started with. Raises UserError if it has none."""
        with self._db.reading() as sql:
            if found := sql.rows("SELECT url FROM served_addresses"):
                return str(found[0][0])
        raise UserError("There is no server to sign in to. Start one with `agent-memory serve`.")

    def new_link(self, url: str) -> str:
        """Return a link that signs one browser in as the server's owner."""
        return link_to(url, self.new_token(OWNER.key_id))

    def new_token(self, key_id: str) -> str:
        """Return the token for a link that signs one browser in as a key's holder."""
        token = new_secret()
        with self._db.writing() as sql:
            sql.run("DELETE FROM sign_in_links WHERE expires_at <= ?", sql.now())
            row = (digest(token), sql.now() + LINK_LIFE, key_id)
            sql.run("INSERT INTO sign_in_links VALUES (?, ?, ?)", *row)
        return token

    def principal_for_link(self, token: str) -> Principal | None:
        """Return whom a link would sign in, or None if it is used or expired."""
        return self._find_principal("sign_in_links WHERE digest = ?", digest(token))

    def sign_in_with_link(self, token: str, origin: str) -> str | None:
        """Use up a link and return the browser's cookie, or None if the link is not valid."""
        with self._db.writing() as sql:
            principal = self.principal_for_link(token)
            if not principal:
                return None
            sql.run("DELETE FROM sign_in_links WHERE digest = ?", digest(token))
            return self.sign_in_with_key(principal.key_id, origin)

    def sign_in_with_key(self, key_id: str, origin: str) -> str:
        """Sign a browser in as a key's holder, and return its cookie."""
        cookie = new_secret()
        with self._db.writing() as sql:
            sql.run("DELETE FROM sign_ins WHERE expires_at <= ?", sql.now())
            row = (digest(cookie), origin, sql.now() + SIGN_IN_LIFE, key_id)
            sql.run("INSERT INTO sign_ins VALUES (?, ?, ?, ?)", *row)
        return cookie

    def principal_for_cookie(self, cookie: str, origin: str) -> Principal | None:
        """Return whom a cookie is signed in as, or None. It is valid only at its own origin."""
        return self._find_principal(
            "sign_ins WHERE digest = ? AND origin = ?", digest(cookie), origin
        )

    def sign_out(self, cookie: str) -> None:
        with self._db.writing() as sql:
            sql.run("DELETE FROM sign_ins WHERE digest = ?", digest(cookie))

    def sign_out_all(self) -> int:
        """Sign every browser out and cancel unused links. Return how many were signed in."""
        with self._db.writing() as sql:
            sql.run("DELETE FROM sign_in_links")
            return sql.run("DELETE FROM sign_ins WHERE expires_at > ?", sql.now())

    def _find_principal(self, source: str, *parameters: object) -> Principal | None:
        find = f"SELECT member_key FROM {source} AND expires_at > ?"
        with self._db.reading() as sql:
            found = sql.rows(find, *parameters, sql.now())
            return principal_for_key(sql, found[0][0]) if found else None
