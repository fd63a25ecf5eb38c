"""The identity and location of whoever is calling."""

from typing import NamedTuple


class Caller(NamedTuple):
    """Who is reading or writing knowledge, and from where. Writes are attributed to them."""

    agent: str | None = None  # a runtime or a remote client; None for the person
    session: str | None = None  # <runtime>:<native id>, where it is known
    directory: str | None = None  # None for a remote client
    project: str | None = None  # of that directory, or the one that a remote client names
    identity: str | None = None  # the identity that holds tasks; None for the default
    connection: str | None = None  # tells apart sessions whose names are not known
    branch: str | None = None
    commit: str | None = None
    member: str | None = None  # on a team server, the name of the member whose key was shown

    @property
    def is_person(self) -> bool:
        return self.agent is None
