"""The principal that a browser or an MCP client acts for: the server's owner, or a member."""

from typing import NamedTuple

from agent_memory.accounts.members import Member
from agent_memory.store.knowledge import Database, Sql


class Principal(NamedTuple):
    """A member, with the key that signed them in, or the server's owner, who has neither."""

    key_id: str = ""  # the member's key that signed them in; empty for the owner
    member: Member | None = None

    @property
    def name(self) -> str | None:
        """The member's name, or None for the owner."""
        return self.member.name if self.member else None


OWNER = Principal()


def has_members(db: Database) -> bool:
    """Return whether the server has a team."""
    with db.reading() as sql:
        return bool(sql.rows("SELECT 1 FROM members LIMIT 1"))


def principal_for_key(sql: Sql, key_id: str) -> Principal | None:
    """Return who holds a key, or None if it is revoked. The empty id is the owner's.

    Revoking a key therefore ends every link, sign-in and grant that was made with it.
    """
    if not key_id:
        return OWNER
    find = """SELECT member, name FROM member_keys JOIN members ON members.id = member
              WHERE member_keys.id = ? AND revoked_at IS NULL"""
    return next((Principal(key_id, Member(*row)) for row in sql.rows(find, key_id)), None)
