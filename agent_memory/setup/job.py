"""Plans and makes the changes to one agent's files."""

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
from agent_memory.setup.entries import ExpectedKey
from agent_memory.setup.files import Content, File, SettingsFile, errors_naming, read
from agent_memory.setup.parts import MEMORY, Part

COMMAND_SECONDS = 120


@dataclass(frozen=True)
class Edit:
    """A change to one file. A content of None means that the file does not exist."""

    path: Path
    before: Content
    after: Content
    purposes: list[str]


@dataclass
class Plan:
    """The edits, commands and imports that a job would make, and the problems in its way."""

    edits: list[Edit] = field(default_factory=list)
    commands: list[Sequence[str]] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # each leaves one file as it is
    is_switch: bool = False  # whether it switches memory, in either direction
    imports: list[Path] = field(default_factory=list)
    remarks: dict[str, list[Path]] = field(default_factory=dict)  # on built-in memory files
    caveats: list[str] = field(default_factory=list)

    @property
    def has_changes(self) -> bool:
        return self.is_switch or bool(self.imports or self.edits or self.commands)


@dataclass
class Job:
    """The parts to add to one agent and to remove from it."""

    agent: Agent
    connections: Connections
    adding: list[Part] = field(default_factory=list)
    removing: list[Part] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    keeping: list[Part] = field(default_factory=list)  # wired, and not to be touched
    outcome: str = ""  # a line to show after it has run

    def plan(self) -> Plan:
        """Return what `execute` would do, changing nothing."""
        plan = Plan()
        for path in self._paths():
            try:
                edit = self._edit(path)
                if edit.after != edit.before:
                    plan.edits.append(edit)
            except SettingsError as error:
                plan.problems.append(str(error))
        plan.commands = [*self._undo_commands(plan), *self._install_commands(plan)]
        return plan

    def execute(self) -> list[str]:
        """Make the changes, and return what went wrong.

        Each file is read again just before it is written, since the agent may be writing it too.
        """
        plan = self.plan()
        problems = self._run(self._undo_commands(plan))
        for path in self._paths():
            try:
                self._write(self._edit(path))
            except SettingsError as error:
                problems.append(str(error))
        problems += self._run(self._install_commands(plan))
        for part in (each for each in (*self.removing, *self.adding) if each.name != MEMORY):
            is_wired = part.is_wired() or (part in self.removing and bool(problems))
            self.connections.record_part(self.agent.runtime, part.name, is_wired)
        return problems

    def manual_steps(self) -> list[str]:
        """Return what the user still has to do."""
        steps = (step for part in self.adding for step in part.wiring.steps if not step.is_done)
        return [*dict.fromkeys(each.step for each in steps), *self.notices]

    def _paths(self) -> list[Path]:
        return list(dict.fromkeys(file.path for file in _files([*self.removing, *self.adding])))

    def _edit(self, path: Path) -> Edit:
        """Work out one file's new content, which is its backup if that can be restored."""
        to_remove = _files(self.removing, path)
        to_add = _files(self.adding, path)
        with errors_naming(path):
            before = after = read(path)
            purposes = []
            for file in to_remove:
                changed = file.remove_entries(after, self.connections.original(path))
                if changed != after:
                    purposes += file.purposes
                after = changed
            for file in to_add:
                changed = file.add_entries(
                    file.remove_retired(after, self.connections.original(path))
                )
                if changed != after:
                    purposes += file.purposes
                after = changed
            if not self._keeps_entries(path) and self.connections.is_restorable(path, before):
                original = self.connections.original(path)
                # The backup may hold the hooks of an earlier installation that left no record.
                if not any(file.hook_commands(original) for file in to_remove):
                    after = original
        return Edit(path, before, after, list(dict.fromkeys(purposes)))

    def _write(self, edit: Edit) -> None:
        is_shared = any(p.is_for_project and _files([p], edit.path) for p in self.adding)
        with errors_naming(edit.path):
            if edit.after != edit.before:
                mode = 0o644 if is_shared else 0o600
                self.connections.write(edit.path, edit.after, self._has_entries(edit.path), mode)
            if not self._keeps_entries(edit.path):
                self.connections.forget_file(edit.path)

    def _keeps_entries(self, path: Path) -> bool:
        return bool(_files([*self.adding, *self.keeping], path))

    def _has_entries(self, path: Path) -> bool:
        files = _files([*self.removing, *self.adding], path)
        return any(file.has_entries(read(path)) for file in files)

    def _undo_commands(self, plan: Plan) -> list[Sequence[str]]:
        """Return the agent's commands to run before the files change.

        An agent keeps its own copy of a plugin, so one that has changed is removed and reinstalled.
        """
        parts = [*self.removing, *(part for part in self.adding if _is_edited(part, plan))]
        installed = (part for part in parts if _is_installed(part))
        return [run.undo for part in installed for run in reversed(part.wiring.commands)]

    def _install_commands(self, plan: Plan) -> list[Sequence[str]]:
        """Return the agent's commands to run after the files change."""
        due = (p for p in self.adding if _is_edited(p, plan) or not _is_installed(p))
        return (
            [] if plan.problems else [run.command for part in due for run in part.wiring.commands]
        )

    def _run(self, commands: list[Sequence[str]]) -> list[str]:
        """Run commands, backing up the files that they change, and return what went wrong."""
        try:
            with ExitStack() as changes:
                for file in (
                    _files_changed_by_agent([*self.removing, *self.adding]) if commands else ()
                ):
                    changes.enter_context(
                        self.connections.changing(file.path, self._has_entries(file.path))
                    )
                for command in commands:
                    _run_command(command)
        except SettingsError as error:
            return [str(error)]
        return []


def _files(parts: list[Part], path: Path | None = None) -> list[File]:
    """Return the parts' files, or only those at one path."""
    return [file for part in parts for file in part.wiring.files if path in (None, file.path)]


def _files_changed_by_agent(parts: list[Part]) -> Iterator[File]:
    """Yield the files that the agent's own commands change."""
    for file in _files(parts):
        if isinstance(file, SettingsFile) and any(
            isinstance(each, ExpectedKey) for each in file.entries
        ):
            yield file


def _is_installed(part: Part) -> bool:
    """Return whether the agent's own commands have installed a part."""
    try:
        return any(file.has_entries(read(file.path)) for file in _files_changed_by_agent([part]))
    except (SettingsError, OSError):
        return False


def _is_edited(part: Part, plan: Plan) -> bool:
    """Return whether the plan edits one of a part's files that only we write."""
    own = {file.path for file in part.wiring.files} - {
        file.path for file in _files_changed_by_agent([part])
    }
    return any(edit.path in own for edit in plan.edits)


def _run_command(command: Sequence[str]) -> None:
    try:
        done = subprocess.run(
            command, input=b"", capture_output=True, timeout=COMMAND_SECONDS, check=False
        )
        output = one_line((done.stderr or done.stdout).decode(errors="replace"))[-300:]
        cause = done.returncode and (output or f"exit status {done.returncode}")
    except FileNotFoundError:
        cause = f"{command[0]} is not on PATH"
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = str(error)
    if cause:
        raise SettingsError(f"`{shlex.join(command)}` failed: {cause}")
