"""What a server does after it has answered: scrubbing removed text, and embedding new text.

The spaces that need it are marked in the database, so any server may do it, after any restart.
"""

import logging

import anyio
from anyio import to_thread

from agent_memory.config import load_config
from agent_memory.failures import EXPECTED, describe
from agent_memory.home import Home
from agent_memory.knowledge.ids import new_id
from agent_memory.server.team.backend import Backend
from pipeline.embedding.model import ModelUnavailableError
from pipeline.embedding.stage import embed_backlog

LOOK_SECONDS = 1.0
RETRY_SECONDS = 60.0

log = logging.getLogger(__name__)


def mark(backend: Backend, space: str) -> None:
    with backend.accounts.writing() as sql:
        sql.run(
            """INSERT INTO untended_spaces VALUES (?, ?)
               ON CONFLICT (space) DO UPDATE SET mark = excluded.mark""",
            *(space, new_id("mark")),
        )


async def keep_up(home: Home, backend: Backend) -> None:
    while True:
        await anyio.sleep(LOOK_SECONDS)
        try:
            await tend(home, backend)
        except (*EXPECTED, ModelUnavailableError) as error:
            log.warning("Upkeep will be tried again. %s", describe(error, home))
            await anyio.sleep(RETRY_SECONDS)


async def tend(home: Home, backend: Backend) -> None:
    for space, marked in await to_thread.run_sync(_untended, backend):
        replica, embedding = backend.replica(space), load_config(home.config).embedding
        await to_thread.run_sync(replica.scrub)
        async with replica.backlog() as backlog:
            if embedding.enabled and await backlog.size():
                await embed_backlog(backlog, home.models, embedding.model)
        await to_thread.run_sync(_clear, backend, space, marked)


def _untended(backend: Backend) -> list[tuple[str, str]]:
    with backend.accounts.reading() as sql:
        return sql.rows("SELECT space, mark FROM untended_spaces ORDER BY mark")


def _clear(backend: Backend, space: str, marked: str) -> None:
    """Unless it has changed again."""
    with backend.accounts.writing() as sql:
        sql.run("DELETE FROM untended_spaces WHERE space = ? AND mark = ?", space, marked)
