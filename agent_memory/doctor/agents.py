"""Checks one agent's connection, by running the commands that its files really hold."""

import os
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from agent_memory.connect.agent import Agent
from agent_memory.core.home import Home
from agent_memory.core.paths import default_folder
from agent_memory.doctor.check import Check, Status
from agent_memory.doctor.probes import try_hook, try_server
from agent_memory.setup.commands import STORE_VARIABLE, hook_event
from agent_memory.setup.document import Document, SettingsError
from agent_memory.setup.entries import Entry, Hooks, Retired, Server
from agent_memory.setup.files import File, ScriptFile, SettingsFile, errors_naming, read
from agent_memory.setup.parts import HOOKS, MCP, PLUGIN, Part, Parts


def agent_checks(parts: Parts, agent: Agent, is_expected: bool) -> Iterator[Check]:
    """Check each part of an agent's connection.

    An agent that is not connected is a failure if `is_expected`, and otherwise a warning.
    """
    present = list(parts.present_parts(agent))
    names = {part.name for part in present}
    fix = f"Run `agent-memory setup {agent.runtime}`."
    if not present:
        status: Status = "failure" if is_expected else "warning"
        yield Check(agent.runtime, "setup", status, "it is not connected", fix)
    elif PLUGIN not in names:
        if names == {MCP}:
            yield Check(agent.runtime, "hooks", "warning", "none, so it gets no start note", fix)
        if MCP not in names:
            yield Check(agent.runtime, "MCP server", "warning", "none, so it cannot search", fix)
    # A file that cannot be parsed is the reason, even if it has kept a part from being wired.
    for part in present or [parts.part(agent, name) for name in (HOOKS, MCP)]:
        yield from _PartChecker(part, parts.home, is_wired=bool(present)).run()


@dataclass(frozen=True)
class _PartChecker:
    """Checks one part. If it is not wired, only files that cannot be parsed are reported."""

    part: Part
    home: Home
    is_wired: bool

    def run(self) -> Iterator[Check]:
        if self.part.is_for_project and not os.path.isdir(self.part.name):
            fix = f"Run `agent-memory uninstall {self._setup_arguments()}`."
            yield Check(self._runtime, "hooks", "warning", f"{self.part.name} is gone", fix)
            return
        for file in self.part.wiring.files:
            try:
                with errors_naming(file.path):
                    checks = list(self._check_file(file))
            except SettingsError as error:
                fix = f"Correct the file, then run `agent-memory setup {self._setup_arguments()}`."
                checks = [Check(self._runtime, "settings", "failure", str(error), fix)]
            yield from checks if self.is_wired else (c for c in checks if c.name == "settings")
        for step, is_done in self.part.wiring.steps:
            if self.is_wired and is_done is False:
                yield Check(self._runtime, "by hand", "warning", "a step is still to do", step)

    def _check_file(self, file: File) -> Iterator[Check]:
        content = read(file.path)
        if isinstance(file, ScriptFile):
            yield self._check_hooks(file, file.hook_commands(content))
        elif isinstance(file, SettingsFile):
            document = file.parse(content)
            yield from filter(
                None, (self._check_entry(file, each, document) for each in file.entries)
            )

    def _check_entry(self, file: File, entry: Entry, document: Document) -> Check | None:
        if isinstance(entry, Hooks):
            return self._check_hooks(file, entry.commands(document))
        if isinstance(entry, Retired):
            return None
        if not entry.locations(document):
            return self._outcome(entry.purpose, f"our entry is missing from {file.path}", "")
        if isinstance(entry, Server):
            environment = entry.environment(document)
            problem = try_server(entry.command(document), environment)
            store = environment.get(STORE_VARIABLE, default_folder())
            if store != str(self.home.folder):
                problem = problem or f"it uses another store, {store}"
            return self._outcome(entry.purpose, problem, "it starts, and answers a search")
        if entry.purpose == PLUGIN:
            return None
        return self._outcome(entry.purpose, None, "our tools need no approval")

    def _check_hooks(self, file: File, commands: list[str]) -> Check:
        by_event = {hook_event(command): command for command in commands}
        directory = self.part.name if self.part.is_for_project else os.getcwd()
        events = self.part.wiring.agent.events
        for event in events:
            command = by_event.get(event)
            problem = try_hook(command, event, directory, self.home) if command else "it is missing"
            if problem:
                return self._outcome("hooks", f"{event} in {file.path}: {problem}", "")
        return self._outcome("hooks", None, f"{', '.join(events)} ran, from {file.path}")

    def _outcome(self, name: str, problem: str | None, success: str) -> Check:
        if problem is None:
            return Check(self._runtime, name, "ok", success)
        return Check(
            self._runtime,
            name,
            "failure",
            problem,
            f"Run `agent-memory setup {self._setup_arguments()}`.",
        )

    @property
    def _runtime(self) -> str:
        return self.part.wiring.agent.runtime

    def _setup_arguments(self) -> str:
        """Return the arguments with which `setup` or `uninstall` selects this part."""
        arguments = [self._runtime]
        if self.part.is_for_project:
            arguments += ["--project-dir", self.part.name]
        if self.part.name == PLUGIN:
            arguments.append("--plugin")
        return shlex.join(arguments)
