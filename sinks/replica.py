"""History as a team server keeps it: members' copies, in SQLite or in PostgreSQL."""

from collections.abc import Collection, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Literal, Protocol

from pipeline.embedding.stage import Backlog
from sinks.copies import SessionCopy

Refusal = Literal["taken", "forgotten"]  # it is another member's; its author has forgotten it


class Replica(Protocol):
    """Safe to share between threads. Each call is all or nothing, and on disk when it returns."""

    def receive(self, author: str, copies: Sequence[SessionCopy]) -> dict[str, Refusal]:
        """Returns the sessions that were left out, by name. A forgotten turn stays forgotten."""

    def sessions_of(self, author: str, project: str) -> list[str]:
        """Their names, even of those that have no message."""

    def remove(self, author: str, sessions: Collection[str], for_good: bool = False) -> int:
        """Those of the sessions that are the author's. Returns how many.

        With `for_good`, they are not taken from that author again.
        """

    def scrub(self) -> None:
        """Clear removed text from the files, as far as the database allows."""

    def backlog(self) -> AbstractAsyncContextManager[Backlog]: ...
