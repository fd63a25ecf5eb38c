"""Says what `uninstall` leaves on the machine."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from agent_memory.archive.backup_log import logged_copies
from agent_memory.setup.connections import backup_of
from agent_memory.setup.parts import Parts

_NAMES_SHOWN = 10


class Leftovers:
    """What an uninstall leaves. Create it first, since deleting the store deletes its records."""

    def __init__(self, parts: Parts, edited: Iterable[Path]) -> None:
        """`edited` are the agents' files from which our entries are about to be removed."""
        self._home = parts.home
        self._program = parts.program.path
        self._backups = [backup_of(path) for path in dict.fromkeys(edited)]
        self._copies = list(logged_copies(self._home))
        self._has_team = self._home.team.exists()

    def of_some_agents(self) -> Iterator[str]:
        """Yield a line for each thing left when only some agents or projects were disconnected."""
        yield "Your other connections, and the service if you have it, which still captures."
        yield f"Your history, memories and settings, in {self._home.folder}."
        yield from self._settings_backups()

    def of_everything(self, is_data_deleted: bool) -> Iterator[str]:
        """Yield a line for each thing left when all agents were disconnected."""
        folder = self._home.folder
        if folder.exists() and not is_data_deleted:
            yield f"Your history, memories and settings, in {folder}. --delete-data deletes them."
        elif others := sorted(path.name for path in folder.glob("*")):
            yield f"Files that are not ours, in {folder}: {', '.join(others[:_NAMES_SHOWN])}"
        yield from self._settings_backups()
        for copy in filter(os.path.exists, self._copies):
            yield f"A backup or an export that you made: {copy}"
        if self._has_team:
            yield "What you have shared, on the team server."
        yield "The embedding model's download, if there was one, in the Hugging Face cache."
        yield "The agents' own session files, which were never changed."
        yield f"This program, {self._program}. Remove it with the tool that installed it."

    def _settings_backups(self) -> Iterator[str]:
        for backup in filter(Path.exists, self._backups):
            yield f"The backup of a file that has changed since `setup`: {backup}"
