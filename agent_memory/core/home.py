"""The store's folder, and the paths of the files in it."""

from pathlib import Path

from agent_memory.core import store_files
from agent_memory.core.paths import home_folder


class Home:
    """A store's folder: by default the one that the environment names.

    `store_files` says what each file is for.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or Path(home_folder())

    def create(self) -> None:
        """Create the folder, readable only by its owner, unless it exists."""
        self.folder.mkdir(0o700, parents=True, exist_ok=True)

    @property
    def config(self) -> Path:
        return self.folder / store_files.CONFIG

    @property
    def history(self) -> Path:
        return self.folder / store_files.HISTORY

    @property
    def knowledge(self) -> Path:
        return self.folder / store_files.KNOWLEDGE

    @property
    def places(self) -> Path:
        return self.folder / store_files.PLACES

    @property
    def backups(self) -> Path:
        return self.folder / store_files.BACKUP_LOG

    @property
    def removal_lock(self) -> Path:
        return self.folder / store_files.FORGET_LOCK

    @property
    def drafts(self) -> Path:
        return self.folder / store_files.DRAFTS

    @property
    def code_cache(self) -> Path:
        return self.folder / store_files.CODE_CACHE

    @property
    def models(self) -> Path:
        return self.folder / store_files.MODELS

    @property
    def sockets(self) -> Path:
        return self.folder / store_files.SOCKETS

    @property
    def log(self) -> Path:
        return self.folder / store_files.INGEST_LOG

    @property
    def connections(self) -> Path:
        return self.folder / store_files.CONNECTIONS

    @property
    def switches(self) -> Path:
        return self.folder / store_files.MEMORY_SWITCHES

    @property
    def plugins(self) -> Path:
        return self.folder / store_files.PLUGINS

    @property
    def team(self) -> Path:
        return self.folder / store_files.TEAM

    @property
    def spaces(self) -> Path:
        return self.folder / store_files.SPACES

    def store_bytes(self) -> int:
        """Return the size of both databases, with their write-ahead logs."""
        databases = [self.history, self.knowledge]
        files = databases + [Path(f"{database}-wal") for database in databases]
        return sum(file.stat().st_size for file in files if file.exists())
