"""The jobs that switch an agent from its built-in memory to ours, and back."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agent_memory.app.stores import open_store
from agent_memory.core.config import load_config
from agent_memory.core.failures import EXPECTED_ERRORS, error_message
from agent_memory.core.home import Home
from agent_memory.core.memory_switches import Switch, load_switches, save_switch
from agent_memory.core.text import format_count
from agent_memory.memory.model import Memory
from agent_memory.memory.service import Memories
from agent_memory.setup.entries import DisabledSetting
from agent_memory.setup.files import SettingsFile, read
from agent_memory.setup.job import Job, Plan
from agent_memory.setup.memory_import import IMPORT, MemoryImport
from agent_memory.setup.parts import MEMORY, Part
from agent_memory.store.context import StoreContext
from agent_memory.store.privacy import OWNER


@dataclass(kw_only=True)
class SwitchJob(Job):
    """Imports an agent's built-in memory, and then turns that memory off.

    If the import fails, or a file cannot be edited, the agent is left as it is.
    """

    home: Home
    _has_imported: bool = False

    def plan(self) -> Plan:
        plan = super().plan()
        try:
            with self._open_store() as store:
                import_plan = MemoryImport(self.agent, store).plan()
        except EXPECTED_ERRORS as error:
            plan.problems.append(error_message(error, self.home))
        if plan.problems:
            return Plan(problems=[*plan.problems, self._unchanged_message()])
        plan.imports = list(dict.fromkeys(new.file for new in import_plan.new_memories))
        plan.remarks = import_plan.remarks
        plan.caveats = self._part().wiring.caveats
        plan.is_switch = self.agent.runtime not in load_switches(self.home)
        return plan

    def execute(self) -> list[str]:
        if problems := self.plan().problems:
            return problems
        try:
            with self._open_store() as store:
                imported = MemoryImport(self.agent, store).execute()
                now = store.clock()
            # Save this before the settings change, so there is a way back even if we are killed.
            at, earlier = load_switches(self.home).get(self.agent.runtime, Switch(now, {}))
            save_switch(self.home, self.agent.runtime, Switch(at, self._earlier_values(earlier)))
        except EXPECTED_ERRORS as error:
            return [error_message(error, self.home), self._unchanged_message()]
        if imported:
            self.outcome = (
                f"Imported {format_count(imported, 'note')} from {self.agent.title}'s memory."
            )
        self._has_imported = True
        return super().execute()

    def manual_steps(self) -> list[str]:
        return super().manual_steps() if self._has_imported else []

    def _part(self) -> Part:
        return next(part for part in self.adding if part.name == MEMORY)

    def _earlier_values(self, recorded: dict[str, Any]) -> dict[str, Any]:
        """Return each setting's value to restore. One that is still off keeps its record."""
        found = {entry.name: value for _, entry, value in memory_settings(self._part())}
        return (
            found | recorded | {name: value for name, value in found.items() if value is not False}
        )

    def _open_store(self) -> StoreContext:
        return open_store(self.home, load_config(self.home.config), OWNER)

    def _unchanged_message(self) -> str:
        return f"So {self.agent.title} keeps its own memory, and none of its files is changed."


@dataclass(kw_only=True)
class SwitchBackJob(Job):
    """Restores an agent's built-in memory. `since` is when it was switched to ours."""

    home: Home
    since: int

    def plan(self) -> Plan:
        plan = super().plan()
        plan.is_switch = True
        return plan

    def execute(self) -> list[str]:
        if not (problems := super().execute()):
            save_switch(self.home, self.agent.runtime, None)
        return problems


def memory_settings(part: Part) -> Iterator[tuple[Path, DisabledSetting, Any]]:
    """Yield each setting that turns the built-in memory off, with its file and current value."""
    for file in part.wiring.files:
        if isinstance(file, SettingsFile):
            document = file.parse(read(file.path))
            for entry in file.entries:
                if isinstance(entry, DisabledSetting):
                    yield file.path, entry, document.get(entry.keys)


def learned_since(memories: Memories, at: int) -> list[Memory]:
    """Return the memories written since a time, except copies of files that the user still has."""

    def is_learned(memory: Memory) -> bool:
        actions = {each.action for each in memories.history(memory.id) if each.at >= at}
        return bool(actions - {IMPORT, "pin", "unpin", "rename"})

    return [m for m in memories.under() if m.at >= at and not m.provenance and is_learned(m)]
