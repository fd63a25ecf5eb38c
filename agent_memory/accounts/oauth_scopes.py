"""What a client can be allowed. None implies another."""

from collections.abc import Collection, Iterable

READ_HISTORY, WRITE_HISTORY = "history:read", "history:write"
READ_MEMORY, WRITE_MEMORY = "memory:read", "memory:write"
READ_WORK, WRITE_WORK = "work:read", "work:write"

# As the consent page puts each.
SCOPES = {
    READ_HISTORY: "Search and read all your sessions",
    WRITE_HISTORY: "Save conversations as sessions",
    READ_MEMORY: "Read your memories",
    WRITE_MEMORY: "Write and delete memories, which all your agents are shown",
    READ_WORK: "Read your tasks",
    WRITE_WORK: "Create, claim and change tasks",
}
_FOR_A_MEMBER = {
    READ_HISTORY: "Search and read the team's sessions, and your private ones",
    WRITE_HISTORY: "Save conversations as private sessions",
    READ_MEMORY: "Read the team's memories, and your private ones",
    WRITE_MEMORY: "Write and delete memories as you, the team's included",
    READ_WORK: "Read the team's tasks, and your private ones",
    WRITE_WORK: "Create, claim and change tasks as you, the team's included",
}


def meanings_for(member: str | None) -> dict[str, str]:
    return _FOR_A_MEMBER if member else SCOPES


def known(scopes: Iterable[str]) -> list[str]:
    """Those that are ours, once each and in order."""
    given = set(scopes)
    return [scope for scope in SCOPES if scope in given]


class MissingScopesError(Exception):
    def __init__(self, scopes: list[str]) -> None:
        self.scopes = scopes


def require(granted: Collection[str], *needed: str) -> None:
    if missing := known(scope for scope in needed if scope not in granted):
        raise MissingScopesError(missing)
