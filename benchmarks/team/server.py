"""Starts a real `serve` for the benchmarks, and connects members to it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from agent_memory.accounts.members import Members
from agent_memory.team.client.http import TeamClient
from agent_memory.team.client.settings import Settings
from agent_memory.team.server.backend import TEAM_SPACE, Backend, open_backend
from benchmarks.product import Product
from benchmarks.team.corpus import Batch

TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class Server:
    """A running team server, and direct access to its storage."""

    url: str
    backend: Backend

    def key_for(self, name: str) -> str:
        _, secret = Members(self.backend.accounts).create_key(name)
        return secret

    def member(self, name: str) -> closing[TeamClient]:
        """Return the client that a member's machine uses, with a new key."""
        return closing(TeamClient(Settings(self.url, self.key_for(name), name)))


@contextmanager
def serving(folder: Path, database_url: str | None, models: Path | None) -> Iterator[Server]:
    """Run a server for the length of the block. Without `models`, it embeds nothing."""
    product = Product(folder, models)
    product.store.config.write_text(f"[embedding]\nenabled = {'true' if models else 'false'}\n")
    product.env["AGENT_MEMORY_DATABASE_URL"] = database_url or ""
    with product.serving() as (link, _), open_backend(product.store, database_url) as backend:
        yield Server(link.partition("/sign-in")[0], backend)


@contextmanager
def removed_after(server: Server, batches: list[Batch]) -> Iterator[None]:
    """Remove the batches' sessions after the block, so that the next run finds the same history."""
    try:
        yield
    finally:
        for batch in batches:
            server.backend.replica(TEAM_SPACE).remove(batch.member, batch.sessions)
