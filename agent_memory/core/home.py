"""The folder that holds everything we keep."""

from pathlib import Path

from agent_memory.core.paths import CODE_CACHE, TEAM_FILE, home_folder


class Home:
    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or Path(home_folder())

    def create(self) -> None:
        self.folder.mkdir(0o700, parents=True, exist_ok=True)

    @property
    def config(self) -> Path:
        return self.folder / "config.toml"

    @property
    def history(self) -> Path:
        return self.folder / "history.db"

    @property
    def knowledge(self) -> Path:
        return self.folder / "knowledge.db"

    @property
    def places(self) -> Path:
        """Which repository each directory has been seen to be in, for the privacy rules."""
        return self.folder / "places.jsonl"

    @property
    def backups(self) -> Path:
        """The list of the backups and exports that have been written."""
        return self.folder / "backups.jsonl"

    @property
    def removal_lock(self) -> Path:
        return self.folder / "forget.lock"

    @property
    def drafts(self) -> Path:
        return self.folder / "drafts"

    @property
    def code_cache(self) -> Path:
        return self.folder / CODE_CACHE

    @property
    def models(self) -> Path:
        return self.folder / "models"

    @property
    def log(self) -> Path:
        return self.folder / "ingest.log"

    @property
    def connections(self) -> Path:
        return self.folder / "connections.json"

    @property
    def switches(self) -> Path:
        return self.folder / "switches.json"

    @property
    def plugins(self) -> Path:
        return self.folder / "plugins"

    @property
    def team(self) -> Path:
        return self.folder / TEAM_FILE

    @property
    def spaces(self) -> Path:
        """What a team server keeps for its members."""
        return self.folder / "spaces"

    def store_bytes(self) -> int:
        files = (
            Path(f"{db}{end}") for db in (self.history, self.knowledge) for end in ("", "-wal")
        )
        return sum(file.stat().st_size for file in files if file.exists())
