"""Records what an agent's module declares, without writing anything.

These classes implement the protocols in `connect.wiring`, which document their methods.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from agent_memory import __version__
from agent_memory.connect.agent import (
    AFTER_COMMAND,
    BEFORE_TOOL,
    IDENTIFY_CALL,
    NAME,
    OWN_TOOLS,
    TIMEOUT_SECONDS,
    Agent,
)
from agent_memory.connect.wiring import Keys
from agent_memory.setup.commands import Program
from agent_memory.setup.entries import (
    DisabledSetting,
    ExpectedKey,
    Hooks,
    ListRule,
    Retired,
    Server,
    TableRule,
    Values,
)
from agent_memory.setup.files import File, ScriptFile, SettingsFile, read_table


class AgentCommand(NamedTuple):
    """One of the agent's own commands, and the command that undoes it."""

    command: Sequence[str]
    undo: Sequence[str]


class ManualStep(NamedTuple):
    """Something that the user has to do."""

    step: str
    is_done: bool | None  # None if that cannot be told


@dataclass
class WiringSpec:
    """The files, commands and manual steps that make up one part of an agent's connection."""

    agent: Agent
    program: Program
    files: list[File] = field(default_factory=list)
    commands: list[AgentCommand] = field(default_factory=list)
    steps: list[ManualStep] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)  # to be read before agreeing
    earlier: Mapping[str, Any] = field(default_factory=dict)  # values before the memory switch

    @property
    def hook_commands(self) -> dict[str, str]:
        return {event: self.program.hook(self.agent.runtime, event) for event in self.agent.events}

    @property
    def server_command(self) -> list[str]:
        return self.program.server(self.agent.runtime)

    @property
    def environment(self) -> dict[str, str]:
        return self.program.environment

    @property
    def manifest(self) -> dict[str, str]:
        description = "Records your sessions, and lets the agent search those of all your agents"
        return {"name": NAME, "version": __version__, "description": description}

    def file(
        self,
        path: str,
        *,
        blank: dict[str, Any] | None = None,
        strict: bool = False,
        takes_bom: bool = True,
    ) -> "FileEntries":
        settings = SettingsFile(Path(path), blank=blank or {}, strict=strict, takes_bom=takes_bom)
        self.files.append(settings)
        return FileEntries(self, settings)

    def add_script(self, path: str, template: str) -> None:
        self.files.append(ScriptFile(Path(path), Path(template).read_bytes(), self.hook_commands))

    def add_command(self, command: Sequence[str], undo: Sequence[str]) -> None:
        self.commands.append(AgentCommand(command, undo))

    def add_manual_step(self, step: str, is_done: bool | None = None) -> None:
        self.steps.append(ManualStep(step, is_done))

    def read_table(self, path: str, *keys: str) -> dict[str, Any]:
        return read_table(path, *keys)


@dataclass(frozen=True)
class FileEntries:
    """Collects the entries for one settings file."""

    wiring: WiringSpec
    settings: SettingsFile

    def add_grouped_hooks(
        self,
        tools: str | None = None,
        timeouts: Mapping[str, int] = {},
        under: Keys = ("hooks",),
        matcher: str | None = None,
        name: str | None = None,
    ) -> None:
        label = {"name": name} if name else {}
        handlers: dict[str, dict[str, Any]] = {}
        groups: dict[str, dict[str, Any]] = {}
        for event, command in self.wiring.hook_commands.items():
            timeout = timeouts.get(event, TIMEOUT_SECONDS)
            handlers[event] = label | {"type": "command", "command": command, "timeout": timeout}
            by_role = {
                BEFORE_TOOL: tools,
                IDENTIFY_CALL: OWN_TOOLS,
                AFTER_COMMAND: self.wiring.agent.shell,
            }
            matches = by_role.get(self.wiring.agent.events[event], matcher)
            groups[event] = {} if matches is None else {"matcher": matches}
        self.settings.entries.append(Hooks(under, handlers, groups))

    def add_flat_hooks(
        self, handler: Callable[[str], dict[str, Any]], under: Keys = ("hooks",)
    ) -> None:
        handlers = {event: handler(line) for event, line in self.wiring.hook_commands.items()}
        self.settings.entries.append(Hooks(under, handlers, None))

    def add_server(self, table: str, launch: dict[str, Any] | None = None, **defaults: Any) -> None:
        command, *arguments = self.wiring.server_command
        usual = {"command": command, "args": arguments, "env": self.wiring.environment}
        self.settings.entries.append(Server((table, NAME), launch or usual, defaults))

    def allow_in_list(self, keys: Keys, rule: str) -> None:
        self.settings.entries.append(ListRule(keys, rule))

    def allow_in_table(self, table: str, pattern: str, verdict: str) -> None:
        self.settings.entries.append(TableRule(table, pattern, verdict))

    def retire(self, keys: Keys, value: Any) -> None:
        self.settings.entries.append(Retired(keys, value))

    def turn_off(self, *keys: str) -> None:
        name = f"{self.settings.path}: {'.'.join(keys)}"
        self.settings.entries.append(
            DisabledSetting(keys, name, self.wiring.earlier.get(name, False))
        )

    def set_values(self, values: dict[str, Any]) -> None:
        self.settings.entries.append(Values(values))

    def expect_key(self, *keys: str) -> None:
        self.settings.entries.append(ExpectedKey(keys))
