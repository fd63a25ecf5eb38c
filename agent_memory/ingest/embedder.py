"""Embeds beside a watcher, in a child process that runs while there is work and then exits."""

import logging
import time

import anyio

from agent_memory.core import store_files
from agent_memory.core.config import Config
from agent_memory.core.home import Home
from agent_memory.runtime import locks
from agent_memory.runtime.memory_release import return_memory
from pipeline.concurrency import Notify
from pipeline.embedding.model import ModelUnavailableError
from pipeline.embedding.stage import embed_backlog, is_ready
from sinks.sqlite.backlog import SqliteBacklog

IDLE_SECONDS = 30.0
POLL_SECONDS = 60.0  # for work that another process has added, such as an import
RETRY_SECONDS = 600.0

log = logging.getLogger(__name__)


async def keep_embedding(
    home: Home, config: Config, backlog: SqliteBacklog, stored: Notify
) -> None:
    """Embed new messages whenever `stored` is notified, until cancelled."""
    model = config.embedding.model

    async def wait_for_more() -> bool:
        deadline = time.monotonic() + IDLE_SECONDS
        while time.monotonic() < deadline:
            await stored.wait(1)
            if await backlog.newest(1):
                return True
        return False

    while True:
        try:
            with locks.Lock(home.folder / store_files.EMBED_LOCK) as lock:
                if await backlog.needs(model, is_ready(home.models, model)) and lock.take():
                    done = await embed_backlog(
                        backlog,
                        home.models,
                        model,
                        more=wait_for_more,
                        device=config.embedding.device,
                    )
                    log.info("Embedded %s messages.", done)
                    return_memory()
        except ModelUnavailableError as error:
            log.warning("%s. It will be tried again.", error)
            await anyio.sleep(RETRY_SECONDS)
        await stored.wait(POLL_SECONDS)
