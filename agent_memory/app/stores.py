"""Opens this machine's store for a caller."""

from agent_memory.archive.sqlite_storage import open_storage
from agent_memory.core.config import Config
from agent_memory.core.home import Home
from agent_memory.store.context import StoreContext
from agent_memory.store.privacy import Audience
from pipeline.clock import Clock, now


def open_store(home: Home, config: Config, audience: Audience, clock: Clock = now) -> StoreContext:
    """Open the store so that it shows only what `audience` may see. Reading creates no file."""
    return StoreContext(home, config, audience, open_storage(home, clock), clock)
