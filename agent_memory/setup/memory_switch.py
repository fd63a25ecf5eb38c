"""The switch from an agent's own memory to ours, and back."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agent_memory.app.stores import open_store
from agent_memory.core.config import load_config
from agent_memory.core.failures import EXPECTED_ERRORS, error_message
from agent_memory.core.home import Home
from agent_memory.core.memory_switches import Switch, note_switch, switches
from agent_memory.core.text import counted
from agent_memory.memory.model import Memory
from agent_memory.memory.service import Memories
from agent_memory.setup.entries import Off
from agent_memory.setup.files import Settings, read
from agent_memory.setup.memory_import import IMPORT, MemoryImport
from agent_memory.setup.parts import MEMORY, Part
from agent_memory.setup.plan import Job, Plan
from agent_memory.store.context import StoreContext
from agent_memory.store.privacy import OWNER


@dataclass(kw_only=True)
class Switching(Job):
    """It imports first. If that fails, or a file cannot be edited, the agent is left as it is."""

    home: Home
    _has_imported: bool = False

    def plan(self) -> Plan:
        plan = super().plan()
        try:
            with self._store() as store:
                survey = MemoryImport(self.agent, store).survey()
        except EXPECTED_ERRORS as error:
            plan.problems.append(error_message(error, self.home))
        if plan.problems:
            return Plan(problems=[*plan.problems, self._left_alone()])
        plan.imports = list(dict.fromkeys(arrival.file for arrival in survey.arrivals))
        plan.remarks, plan.caveats = survey.remarks, self._part().wiring.caveats
        plan.is_switch = self.agent.runtime not in switches(self.home)
        return plan

    def execute(self) -> list[str]:
        if problems := self.plan().problems:
            return problems
        try:
            with self._store() as store:
                made = MemoryImport(self.agent, store).execute()
                now = store.clock()
            # Before the settings change, so that there is a way back even if we are killed.
            at, earlier = switches(self.home).get(self.agent.runtime, Switch(now, {}))
            note_switch(self.home, self.agent.runtime, Switch(at, self._earlier(earlier)))
        except EXPECTED_ERRORS as error:
            return [error_message(error, self.home), self._left_alone()]
        if made:
            self.outcome = f"Imported {counted(made, 'note')} from {self.agent.title}'s memory."
        self._has_imported = True
        return super().execute()

    def by_hand(self) -> list[str]:
        return super().by_hand() if self._has_imported else []

    def _part(self) -> Part:
        return next(part for part in self.adding if part.name == MEMORY)

    def _earlier(self, noted: dict[str, Any]) -> dict[str, Any]:
        """A setting that is still off from an earlier switch keeps what was noted then."""
        found = {entry.name: value for _, entry, value in settings_of(self._part())}
        return found | noted | {name: value for name, value in found.items() if value is not False}

    def _store(self) -> StoreContext:
        return open_store(self.home, load_config(self.home.config), OWNER)

    def _left_alone(self) -> str:
        return f"So {self.agent.title} keeps its own memory, and none of its files is changed."


@dataclass(kw_only=True)
class SwitchingBack(Job):
    home: Home
    since: int

    def plan(self) -> Plan:
        plan = super().plan()
        plan.is_switch = True
        return plan

    def execute(self) -> list[str]:
        if not (problems := super().execute()):
            note_switch(self.home, self.agent.runtime, None)
        return problems


def settings_of(part: Part) -> Iterator[tuple[Path, Off, Any]]:
    """Each that turns the agent's own memory off, with its file and its value now."""
    for file in part.wiring.files:
        if isinstance(file, Settings):
            document = file.parse(read(file.path))
            for entry in file.entries:
                if isinstance(entry, Off):
                    yield file.path, entry, document.get(entry.keys)


def learned_since(memories: Memories, at: int) -> list[Memory]:
    """What was written from then on, but for copies of files that the person still has."""

    def is_learned(memory: Memory) -> bool:
        actions = {each.action for each in memories.history(memory.id) if each.at >= at}
        return bool(actions - {IMPORT, "pin", "unpin", "rename"})

    return [m for m in memories.under() if m.at >= at and not m.provenance and is_learned(m)]
