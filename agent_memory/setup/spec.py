"""What an agent's module says that it wants. Nothing is written here."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from agent_memory import __version__
from agent_memory.connect.agent import BEFORE_TOOL, NAME, OWN_TOOLS, STAMP, TIMEOUT_SECONDS, Agent
from agent_memory.setup.commands import Program
from agent_memory.setup.document import Keys
from agent_memory.setup.entries import Default, Gained, Hooks, Listed, Off, Rule, Server, Values
from agent_memory.setup.files import File, Script, Settings, peek


class Run(NamedTuple):
    """One of the agent's own commands."""

    command: Sequence[str]
    undo: Sequence[str]


class ByHand(NamedTuple):
    step: str
    is_done: bool | None  # None if there is no telling


@dataclass
class Wiring:
    agent: Agent
    program: Program
    files: list[File] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)
    steps: list[ByHand] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)  # to be read before agreeing
    earlier: Mapping[str, Any] = field(default_factory=dict)  # as the switch of memory noted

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

    def file(self, path: str, **traits: Any) -> "Place":
        """The traits are those of `Settings`."""
        self.files.append(settings := Settings(Path(path), **traits))
        return Place(self, settings)

    def script(self, path: str, template: str) -> None:
        self.files.append(Script(Path(path), Path(template).read_bytes(), self.hook_commands))

    def run(self, command: Sequence[str], undo: Sequence[str]) -> None:
        self.runs.append(Run(command, undo))

    def by_hand(self, step: str, is_done: bool | None = None) -> None:
        self.steps.append(ByHand(step, is_done))

    peek = staticmethod(peek)


@dataclass(frozen=True)
class Place:
    """Takes the entries for one settings file."""

    wiring: Wiring
    settings: Settings

    def grouped_hooks(
        self,
        tools: str | None = None,
        timeouts: Mapping[str, int] = {},
        under: Keys = ("hooks",),
        matcher: str | None = None,
        **more: str,
    ) -> None:
        """Each in a group of its own. `tools` is the matcher before a tool call."""
        handlers: dict[str, dict[str, Any]] = {}
        groups: dict[str, dict[str, Any]] = {}
        for event, command in self.wiring.hook_commands.items():
            timeout = timeouts.get(event, TIMEOUT_SECONDS)
            handlers[event] = more | {"type": "command", "command": command, "timeout": timeout}
            by_role = {BEFORE_TOOL: tools, STAMP: OWN_TOOLS}
            matches = by_role.get(self.wiring.agent.events[event], matcher)
            groups[event] = {} if matches is None else {"matcher": matches}
        self.settings.entries.append(Hooks(under, handlers, groups))

    def flat_hooks(
        self, handler: Callable[[str], dict[str, Any]], under: Keys = ("hooks",)
    ) -> None:
        handlers = {event: handler(line) for event, line in self.wiring.hook_commands.items()}
        self.settings.entries.append(Hooks(under, handlers, None))

    def server(self, table: str, launch: dict[str, Any] | None = None, **defaults: Any) -> None:
        command, *arguments = self.wiring.server_command
        usual = {"command": command, "args": arguments, "env": self.wiring.environment}
        self.settings.entries.append(Server((table, NAME), launch or usual, defaults))

    def listed(self, keys: Keys, rule: str) -> None:
        self.settings.entries.append(Listed(keys, rule))

    def rule(self, table: str, pattern: str, verdict: str) -> None:
        self.settings.entries.append(Rule(table, pattern, verdict))

    def default(self, keys: Keys, value: Any) -> None:
        self.settings.entries.append(Default(keys, value))

    def off(self, *keys: str) -> None:
        name = f"{self.settings.path}: {'.'.join(keys)}"
        self.settings.entries.append(Off(keys, name, self.wiring.earlier.get(name, False)))

    def values(self, values: dict[str, Any]) -> None:
        self.settings.entries.append(Values(values))

    def gains(self, *keys: str) -> None:
        """The agent's own commands will add this."""
        self.settings.entries.append(Gained(keys))
