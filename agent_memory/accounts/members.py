"""Members and their keys. A name is one member, however many keys they have."""

import unicodedata
from typing import NamedTuple

from agent_memory.accounts.credentials import digest, new_secret
from agent_memory.core.errors import UserError
from agent_memory.core.text import one_line
from agent_memory.store.ids import new_id
from agent_memory.store.knowledge import Database, Sql
from pipeline.text import storable

KEY_PREFIX = "amk_"  # so that redaction knows one when it sees it
MAX_NAME = 60


class Member(NamedTuple):
    """A person in a team."""

    id: str
    name: str


class Key(NamedTuple):
    """The record of a member's API key. Its secret is stored only as a hash."""

    id: str
    member: Member
    created_at: int
    revoked_at: int | None


class Members:
    """Creates, finds and revokes members' keys."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def create_key(self, name: str) -> tuple[Key, str]:
        """Create a key for a member, and return it with its secret, which cannot be read again."""
        name = unicodedata.normalize("NFC", name.strip())
        if not 0 < len(name) <= MAX_NAME or one_line(storable(name)) != name:
            raise UserError(f"A member's name is one line of at most {MAX_NAME} characters.")
        secret = KEY_PREFIX + new_secret()
        with self._db.writing() as sql:
            key = Key(
                id=new_id("key"),
                member=_find_or_add_member(sql, name),
                created_at=sql.now(),
                revoked_at=None,
            )
            insert = "INSERT INTO member_keys VALUES (?, ?, ?, ?, NULL)"
            sql.run(insert, key.id, digest(secret), key.member.id, key.created_at)
        return key, secret

    def keys(self) -> list[Key]:
        """Return every key, revoked ones included, in order of member and age."""
        return self._select("1 = 1 ORDER BY name, created_at")

    def find_key(self, secret: str) -> Key | None:
        """Return the key that has a secret, or None if it is unknown or revoked."""
        return next(iter(self._select("digest = ? AND revoked_at IS NULL", digest(secret))), None)

    def revoke(self, id_or_name: str) -> list[Key]:
        """Revoke one key or all of a member's, and return those that were still valid.

        What the member has shared stays.
        """
        wanted = unicodedata.normalize("NFC", id_or_name.strip()).casefold()
        with self._db.writing() as sql:
            keys = [key for key in self.keys() if wanted in (key.id, key.member.name.casefold())]
            if not keys:
                raise UserError("No key has that id or member. See `team key list`.", "not_found")
            valid = [key for key in keys if key.revoked_at is None]
            for key in valid:
                sql.run("UPDATE member_keys SET revoked_at = ? WHERE id = ?", sql.now(), key.id)
        return valid

    def _select(self, where: str, *parameters: object) -> list[Key]:
        select = f"""SELECT member_keys.id, member, name, created_at, revoked_at
                     FROM member_keys JOIN members ON members.id = member WHERE {where}"""
        with self._db.reading() as sql:
            rows = sql.rows(select, *parameters)
        return [
            Key(id=id, member=Member(member, name), created_at=created_at, revoked_at=revoked_at)
            for id, member, name, created_at, revoked_at in rows
        ]


def _find_or_add_member(sql: Sql, name: str) -> Member:
    """Return the member with a name, whatever its case, adding one if there is none."""
    for id, known_name in sql.rows("SELECT id, name FROM members"):
        if known_name.casefold() == name.casefold():
            return Member(id, known_name)
    member = Member(new_id("who"), name)
    sql.run("INSERT INTO members VALUES (?, ?)", member.id, member.name)
    return member
