"""Checks of one agent's connection, with the commands that its files really hold."""

import os
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from agent_memory.connect.agent import Agent
from agent_memory.core.home import Home
from agent_memory.core.paths import usual_folder
from agent_memory.doctor.check import Check, Status
from agent_memory.doctor.probes import try_hook, try_server
from agent_memory.setup.commands import STORE_VARIABLE, hook_event
from agent_memory.setup.document import Document, SettingsError
from agent_memory.setup.entries import Default, Entry, Hooks, Server
from agent_memory.setup.files import File, Script, Settings, naming, read
from agent_memory.setup.parts import HOOKS, MCP, PLUGIN, Part, Parts


def agent_checks(parts: Parts, agent: Agent, is_expected: bool) -> Iterator[Check]:
    """Only for an agent that `is_expected` to be connected is it a failure if it is not."""
    present = list(parts.present(agent))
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
    for part in present or [parts.named(agent, name) for name in (HOOKS, MCP)]:
        yield from _PartCheck(part, parts.home, bool(present)).run()


@dataclass(frozen=True)
class _PartCheck:
    part: Part
    home: Home
    is_wired: bool

    def run(self) -> Iterator[Check]:
        if self.part.is_a_projects and not os.path.isdir(self.part.name):
            fix = f"Run `agent-memory uninstall {self._target()}`."
            yield Check(self._runtime, "hooks", "warning", f"{self.part.name} is gone", fix)
            return
        for file in self.part.wiring.files:
            try:
                with naming(file.path):
                    checks = list(self._file(file))
            except SettingsError as error:
                fix = f"Correct the file, then run `agent-memory setup {self._target()}`."
                checks = [Check(self._runtime, "settings", "failure", str(error), fix)]
            yield from checks if self.is_wired else (c for c in checks if c.name == "settings")
        for step, is_done in self.part.wiring.steps:
            if self.is_wired and is_done is False:
                yield Check(self._runtime, "by hand", "warning", "a step is still to do", step)

    def _file(self, file: File) -> Iterator[Check]:
        content = read(file.path)
        if isinstance(file, Script):
            yield self._hooks(file, file.hook_commands(content))
        elif isinstance(file, Settings):
            document = file.parse(content)
            yield from filter(None, (self._entry(file, each, document) for each in file.entries))

    def _entry(self, file: File, entry: Entry, document: Document) -> Check | None:
        if isinstance(entry, Hooks):
            return self._hooks(file, entry.commands(document))
        if isinstance(entry, Default):
            return None
        if not entry.places(document):
            return self._outcome(entry.purpose, f"our entry is missing from {file.path}", "")
        if isinstance(entry, Server):
            environment = entry.environment(document)
            problem = try_server(entry.command(document), environment)
            if (store := environment.get(STORE_VARIABLE, usual_folder())) != str(self.home.folder):
                problem = problem or f"it uses another store, {store}"
            return self._outcome(entry.purpose, problem, "it starts, and answers a search")
        if entry.purpose == PLUGIN:
            return None
        return self._outcome(entry.purpose, None, "our tools need no approval")

    def _hooks(self, file: File, commands: list[str]) -> Check:
        by_event = {hook_event(command): command for command in commands}
        directory = self.part.name if self.part.is_a_projects else os.getcwd()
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
            self._runtime, name, "failure", problem, f"Run `agent-memory setup {self._target()}`."
        )

    @property
    def _runtime(self) -> str:
        return self.part.wiring.agent.runtime

    def _target(self) -> str:
        scope = ["--project-dir", self.part.name] if self.part.is_a_projects else []
        return shlex.join([self._runtime, *scope, *["--plugin"] * (self.part.name == PLUGIN)])
