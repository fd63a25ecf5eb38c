"""The OAuth scopes that an MCP client can be granted. No scope implies another."""

from collections.abc import Collection, Iterable

READ_HISTORY = "history:read"
WRITE_HISTORY = "history:write"
READ_MEMORY = "memory:read"
WRITE_MEMORY = "memory:write"
READ_WORK = "work:read"
WRITE_WORK = "work:write"

# Each OAuth scope, as the consent page describes it to the server's owner.
OAUTH_SCOPES = {
    READ_HISTORY: "Search and read all your sessions",
    WRITE_HISTORY: "Save conversations as sessions",
    READ_MEMORY: "Read your memories",
    WRITE_MEMORY: "Write and delete memories, which all your agents are shown",
    READ_WORK: "Read your tasks",
    WRITE_WORK: "Create, claim and change tasks",
}
_MEMBER_DESCRIPTIONS = {
    READ_HISTORY: "Search and read the team's sessions, and your private ones",
    WRITE_HISTORY: "Save conversations as private sessions",
    READ_MEMORY: "Read the team's memories, and your private ones",
    WRITE_MEMORY: "Write and delete memories as you, the team's included",
    READ_WORK: "Read the team's tasks, and your private ones",
    WRITE_WORK: "Create, claim and change tasks as you, the team's included",
}


def meanings_for(member: str | None) -> dict[str, str]:
    """Return each OAuth scope's description, worded for a member or for the server's owner."""
    return _MEMBER_DESCRIPTIONS if member else OAUTH_SCOPES


def known_scopes(scopes: Iterable[str]) -> list[str]:
    """Return those of `scopes` that this server has, once each and in a fixed order."""
    given = set(scopes)
    return [scope for scope in OAUTH_SCOPES if scope in given]


class MissingScopesError(Exception):
    """A call needs OAuth scopes that the client has not been granted."""

    def __init__(self, scopes: list[str]) -> None:
        self.scopes = scopes


def require(granted: Collection[str], *needed: str) -> None:
    """Raise MissingScopesError unless every needed OAuth scope is granted."""
    if missing := known_scopes(scope for scope in needed if scope not in granted):
        raise MissingScopesError(missing)
