"""Members and their keys. A name is one member, however many keys they have."""

import unicodedata
from typing import NamedTuple

from agent_memory.accounts.credentials import digest, new_secret
from agent_memory.core.errors import UserError
from agent_memory.core.text import one_line
from agent_memory.store.ids import new_id
from agent_memory.store.knowledge import Database
from pipeline.text import storable

KEY_PREFIX = "amk_"  # so that redaction knows one when it sees it
MAX_NAME = 60


class Member(NamedTuple):
    id: str
    name: str


class Key(NamedTuple):
    id: str
    member: Member
    created_at: int
    revoked_at: int | None


class Members:
    def __init__(self, db: Database) -> None:
        self._db = db

    def create_key(self, name: str) -> tuple[Key, str]:
        """With its secret, which cannot be had again."""
        name = unicodedata.normalize("NFC", name.strip())
        if not 0 < len(name) <= MAX_NAME or one_line(storable(name)) != name:
            raise UserError(f"A member's name is one line of at most {MAX_NAME} characters.")
        secret = KEY_PREFIX + new_secret()
        with self._db.writing() as sql:
            known = map(Member._make, sql.rows("SELECT id, name FROM members"))
            member = next((m for m in known if m.name.casefold() == name.casefold()), None)
            if member is None:
                sql.run(
                    "INSERT INTO members VALUES (?, ?)", *(member := Member(new_id("who"), name))
                )
            key = Key(new_id("key"), member, sql.now(), None)
            row = (key.id, digest(secret), member.id, key.created_at)
            sql.run("INSERT INTO member_keys VALUES (?, ?, ?, ?, NULL)", *row)
        return key, secret

    def keys(self) -> list[Key]:
        return self._select("1 = 1 ORDER BY name, created_at")

    def key_with(self, secret: str) -> Key | None:
        """None if it is unknown or revoked."""
        return next(iter(self._select("digest = ? AND revoked_at IS NULL", digest(secret))), None)

    def revoke(self, id_or_name: str) -> list[Key]:
        """One key, or all of a member's. What they have shared stays."""
        wanted = unicodedata.normalize("NFC", id_or_name.strip()).casefold()
        with self._db.writing() as sql:
            keys = [key for key in self.keys() if wanted in (key.id, key.member.name.casefold())]
            if not keys:
                raise UserError("No key has that id or member. See `team key list`.", "not_found")
            for key in (live := [key for key in keys if key.revoked_at is None]):
                sql.run("UPDATE member_keys SET revoked_at = ? WHERE id = ?", sql.now(), key.id)
        return live

    def _select(self, where: str, *parameters: object) -> list[Key]:
        select = f"""SELECT member_keys.id, member, name, created_at, revoked_at
                     FROM member_keys JOIN members ON members.id = member WHERE {where}"""
        with self._db.reading() as sql:
            rows = sql.rows(select, *parameters)
        return [Key(id, Member(member, name), *times) for id, member, name, *times in rows]
