"""The changes to one agent: first as a plan, and then made."""

import shlex
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from agent_memory.connect.agent import Agent
from agent_memory.core.text import one_line
from agent_memory.setup.connections import Connections
from agent_memory.setup.document import SettingsError
from agent_memory.setup.entries import Gained
from agent_memory.setup.files import Content, File, Settings, naming, read
from agent_memory.setup.parts import MEMORY, Part

COMMAND_SECONDS = 120


@dataclass(frozen=True)
class Edit:
    path: Path
    before: Content
    after: Content
    purposes: list[str]


@dataclass
class Plan:
    edits: list[Edit] = field(default_factory=list)
    commands: list[Sequence[str]] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # each leaves one file as it is
    is_switch: bool = False  # of memory, either way
    imports: list[Path] = field(default_factory=list)
    remarks: dict[str, list[Path]] = field(default_factory=dict)  # on files of its own memory
    caveats: list[str] = field(default_factory=list)

    @property
    def has_changes(self) -> bool:
        return self.is_switch or bool(self.imports or self.edits or self.commands)


@dataclass
class Job:
    agent: Agent
    ledger: Connections
    adding: list[Part] = field(default_factory=list)
    removing: list[Part] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    staying: list[Part] = field(default_factory=list)  # wired, and not to be touched
    outcome: str = ""

    def plan(self) -> Plan:
        plan = Plan()
        for path in self._paths():
            try:
                if (edit := self._edit(path)).after != edit.before:
                    plan.edits.append(edit)
            except SettingsError as error:
                plan.problems.append(str(error))
        plan.commands = [*self._undoing(plan), *self._doing(plan)]
        return plan

    def execute(self) -> list[str]:
        """Returns what went wrong. Files are read afresh, as the agent may be writing them too."""
        plan = self.plan()
        problems = self._run(self._undoing(plan))
        for path in self._paths():
            try:
                self._write(self._edit(path))
            except SettingsError as error:
                problems.append(str(error))
        problems += self._run(self._doing(plan))
        for part in (each for each in (*self.removing, *self.adding) if each.name != MEMORY):
            is_wired = part.is_wired() or (part in self.removing and bool(problems))
            self.ledger.note_part(self.agent.runtime, part.name, is_wired)
        return problems

    def by_hand(self) -> list[str]:
        steps = (step for part in self.adding for step in part.wiring.steps if not step.is_done)
        return [*dict.fromkeys(each.step for each in steps), *self.notices]

    def _paths(self) -> list[Path]:
        return list(dict.fromkeys(file.path for file in _files([*self.removing, *self.adding])))

    def _edit(self, path: Path) -> Edit:
        going, coming = (_files(parts, path) for parts in (self.removing, self.adding))
        with naming(path):
            before = after = read(path)
            purposes = []
            for file in going:
                if after != (after := file.removed(after, self.ledger.original(path))):
                    purposes += file.purposes
            for file in coming:
                if after != (after := file.added(after)):
                    purposes += file.purposes
            if not self._keeps_entries(path) and self.ledger.is_restorable(path, before):
                original = self.ledger.original(path)
                # It may be from when an installation that we have no record of was in place.
                if not any(file.hook_commands(original) for file in going):
                    after = original
        return Edit(path, before, after, list(dict.fromkeys(purposes)))

    def _write(self, edit: Edit) -> None:
        is_shared = any(p.is_a_projects and _files([p], edit.path) for p in self.adding)
        with naming(edit.path):
            if edit.after != edit.before:
                mode = 0o644 if is_shared else 0o600
                self.ledger.write(edit.path, edit.after, self._has_entries(edit.path), mode)
            if not self._keeps_entries(edit.path):
                self.ledger.close(edit.path)

    def _keeps_entries(self, path: Path) -> bool:
        return bool(_files([*self.adding, *self.staying], path))

    def _has_entries(self, path: Path) -> bool:
        files = _files([*self.removing, *self.adding], path)
        return any(file.holds_any(read(path)) for file in files)

    def _undoing(self, plan: Plan) -> list[Sequence[str]]:
        """An agent keeps a copy of a plugin, so one that has changed is installed anew."""
        parts = [*self.removing, *(part for part in self.adding if _is_edited(part, plan))]
        installed = (part for part in parts if _is_installed(part))
        return [run.undo for part in installed for run in reversed(part.wiring.runs)]

    def _doing(self, plan: Plan) -> list[Sequence[str]]:
        due = (p for p in self.adding if _is_edited(p, plan) or not _is_installed(p))
        return [] if plan.problems else [run.command for part in due for run in part.wiring.runs]

    def _run(self, commands: list[Sequence[str]]) -> list[str]:
        try:
            with ExitStack() as changes:
                for file in _gaining([*self.removing, *self.adding]) if commands else ():
                    changes.enter_context(
                        self.ledger.changing(file.path, self._has_entries(file.path))
                    )
                for command in commands:
                    _run_command(command)
        except SettingsError as error:
            return [str(error)]
        return []


def _files(parts: list[Part], path: Path | None = None) -> list[File]:
    return [file for part in parts for file in part.wiring.files if path in (None, file.path)]


def _gaining(parts: list[Part]) -> Iterator[File]:
    """The files that the agent's own commands change."""
    for file in _files(parts):
        if isinstance(file, Settings) and any(isinstance(each, Gained) for each in file.entries):
            yield file


def _is_installed(part: Part) -> bool:
    try:
        return any(file.holds_any(read(file.path)) for file in _gaining([part]))
    except (SettingsError, OSError):
        return False


def _is_edited(part: Part, plan: Plan) -> bool:
    own = {file.path for file in part.wiring.files} - {file.path for file in _gaining([part])}
    return any(edit.path in own for edit in plan.edits)


def _run_command(command: Sequence[str]) -> None:
    try:
        done = subprocess.run(
            command, input=b"", capture_output=True, timeout=COMMAND_SECONDS, check=False
        )
        said = one_line((done.stderr or done.stdout).decode(errors="replace"))[-300:]
        cause = done.returncode and (said or f"exit status {done.returncode}")
    except FileNotFoundError:
        cause = f"{command[0]} is not on PATH"
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = str(error)
    if cause:
        raise SettingsError(f"`{shlex.join(command)}` failed: {cause}")
