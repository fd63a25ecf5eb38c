"""`export` and `import`: carry a store's history and knowledge to another store, as JSONL."""

from pathlib import Path
from typing import IO

import anyio

from agent_memory.app.backup import check_target
from agent_memory.archive.backup_log import log_copy
from agent_memory.archive.transfer.export import Export
from agent_memory.archive.transfer.importer import ImportOutcome, import_history
from agent_memory.core.config import Config
from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.ingest.recovery import recover_stored
from agent_memory.store.caller import Caller
from agent_memory.store.context import StoreContext
from sinks.sqlite.connection import open_connection
from sinks.sqlite.files import atomic_path
from sinks.sqlite.writer import SqliteSink


def export_to_stream(store: StoreContext, stream: IO[bytes]) -> Export:
    """Write all that the store's audience may see. The result says what was unreadable."""
    export = Export(store, store.hidden)
    export.write(stream)
    return export


def export_to_file(store: StoreContext, target: Path, force: bool) -> Export:
    """Export to a file, which appears only when it is complete, and add it to the backup log."""
    if target.suffix in (".gz", ".zst", ".zip"):
        raise UserError("An export is not compressed. Pipe it: agent-memory export | gzip > FILE")
    check_target(target, force, store.home)
    with atomic_path(target) as partial:
        with partial.open("wb") as file:
            export = export_to_stream(store, file)
        if warning := log_copy(store.home, target, "export"):
            export.warnings.append(warning)
    return export


def import_stream(
    home: Home, config: Config, stream: IO[bytes], name: str, by: Caller
) -> ImportOutcome:
    """Merge an export into the store. `name` is what problems call the stream."""
    outcome = anyio.run(import_history, stream, name, home, config, by)
    outcome.turns += anyio.run(_recover, home, config)
    return outcome


async def _recover(home: Home, config: Config) -> int:
    """Give imported sessions the messages that an older version did not export."""
    async with open_connection(home.history) as db:
        return await recover_stored(home, config, SqliteSink(db))
