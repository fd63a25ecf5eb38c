"""The team server's background work: scrubbing removed text, and indexing and embedding the rest.

The spaces that need it are marked in the database, so any server may do it, after any restart.
"""

import logging
from collections.abc import Awaitable, Callable
from functools import partial

import anyio
from anyio import to_thread

from agent_memory.core.config import load_config
from agent_memory.core.failures import EXPECTED_ERRORS, error_message
from agent_memory.core.home import Home
from agent_memory.store.ids import new_id
from agent_memory.team.server.backend import Backend
from pipeline.embedding.model import ModelUnavailableError
from pipeline.embedding.stage import embed_backlog

EMBED_SECONDS = 1.0
SCRUB_SECONDS = 5.0
RETRY_SECONDS = 60.0

log = logging.getLogger(__name__)


def mark(backend: Backend, space: str) -> None:
    """Record that a space needs maintenance."""
    with backend.accounts.writing() as sql:
        sql.run(
            """INSERT INTO untended_spaces VALUES (?, ?)
               ON CONFLICT (space) DO UPDATE SET mark = excluded.mark""",
            space,
            new_id("mark"),
        )


def pending_count(backend: Backend) -> int:
    """Return how many spaces are waiting for maintenance."""
    with backend.accounts.reading() as sql:
        [(count,)] = sql.rows("SELECT count(*) FROM untended_spaces")
    return int(count)


async def run_forever(home: Home, backend: Backend) -> None:
    """Maintain marked spaces until cancelled.

    Scrubbing also has a loop of its own, so that it never waits for a backlog or a model.
    """
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(_repeat, home, partial(run_maintenance, home, backend), EMBED_SECONDS)
        tasks.start_soon(_repeat, home, partial(_scrub_all, backend), SCRUB_SECONDS)
        tasks.start_soon(_repeat, home, partial(_index_tool_use, backend), EMBED_SECONDS)


async def run_maintenance(home: Home, backend: Backend) -> None:
    """Embed and scrub every marked space once."""
    for space, mark_id in await to_thread.run_sync(_pending, backend):
        replica = backend.replica(space)
        embedding = load_config(home.config).embedding
        async with replica.backlog() as backlog:
            if embedding.is_on and await backlog.size():
                await embed_backlog(backlog, home.models, embedding.model, device=embedding.device)
        await to_thread.run_sync(replica.scrub)
        await to_thread.run_sync(_unmark, backend, space, mark_id)


async def _scrub_all(backend: Backend) -> None:
    for space, _ in await to_thread.run_sync(_pending, backend):
        await to_thread.run_sync(backend.replica(space).scrub)


async def _index_tool_use(backend: Backend) -> bool:
    """Index the tool use that an earlier version stored. Uploads are indexed as they arrive."""
    for space in await to_thread.run_sync(backend.spaces):
        while await to_thread.run_sync(backend.replica(space).index_tool_use):
            await anyio.sleep(0.1)  # so that a waiting upload gets the write lock
    return True


async def _repeat(home: Home, work: Callable[[], Awaitable[bool | None]], seconds: float) -> None:
    """Run `work` every so many seconds until it returns True. A failure is logged and retried."""
    while True:
        await anyio.sleep(seconds)
        try:
            if await work():
                return
        except Exception as error:  # whatever it is, the server goes on answering
            if isinstance(error, (*EXPECTED_ERRORS, ModelUnavailableError)):
                log.warning("Upkeep will be tried again. %s", error_message(error, home))
            else:
                log.exception("Upkeep failed, and will be tried again.")
            await anyio.sleep(RETRY_SECONDS)


def _pending(backend: Backend) -> list[tuple[str, str]]:
    """Return each marked space with its mark, shuffled so that a failing one blocks no other."""
    with backend.accounts.reading() as sql:
        return sql.rows("SELECT space, mark FROM untended_spaces ORDER BY random()")


def _unmark(backend: Backend, space: str, mark_id: str) -> None:
    """Remove a space's mark, unless the space has been marked again since."""
    with backend.accounts.writing() as sql:
        sql.run("DELETE FROM untended_spaces WHERE space = ? AND mark = ?", space, mark_id)
