"""Who a browser or an MCP client acts for: the server's owner, or a member of its team."""

from typing import NamedTuple

from agent_memory.accounts.members import Member
from agent_memory.store.knowledge import Database, Sql


class Principal(NamedTuple):
    key: str = ""  # the id of the one that let them in
    member: Member | None = None

    @property
    def name(self) -> str | None:
        return self.member.name if self.member else None


OWNER = Principal()


def has_members(db: Database) -> bool:
    with db.reading() as sql:
        return bool(sql.rows("SELECT 1 FROM members LIMIT 1"))


def visitor_with(sql: Sql, key: str) -> Principal | None:
    """None once the key is revoked, which so ends every link, sign-in and grant that it began."""
    if not key:
        return OWNER
    find = """SELECT member, name FROM member_keys JOIN members ON members.id = member
              WHERE member_keys.id = ? AND revoked_at IS NULL"""
    return next((Principal(key, Member(*row)) for row in sql.rows(find, key)), None)
