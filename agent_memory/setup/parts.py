"""The parts of an agent's connection: hooks, the MCP server, a plugin and the memory switch."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from agent_memory.connect.agent import Agent
from agent_memory.connect.registry import AGENTS
from agent_memory.core.home import Home
from agent_memory.core.memory_switches import load_switches
from agent_memory.setup.commands import Program
from agent_memory.setup.connections import Connections
from agent_memory.setup.document import SettingsError
from agent_memory.setup.files import read
from agent_memory.setup.spec import WiringSpec

# A project's hooks are a part too, named by the project's directory.
HOOKS = "hooks"
MCP = "mcp"
PLUGIN = "plugin"
MEMORY = "memory"


@dataclass(frozen=True)
class Part:
    """One part of an agent's connection, which is wired and unwired as a unit."""

    name: str
    wiring: WiringSpec

    @property
    def is_for_project(self) -> bool:
        return self.name not in (HOOKS, MCP, PLUGIN, MEMORY)

    def is_wired(self) -> bool:
        """Return whether any of the part's entries is in place.

        A plugin counts only if we installed it, so only its first file, our marketplace, is read.
        """
        for file in self.wiring.files[:1] if self.name == PLUGIN else self.wiring.files:
            with suppress(SettingsError, OSError):
                if file.has_entries(read(file.path)):
                    return True
        return False


@dataclass(frozen=True)
class Parts:
    """Builds the parts of any agent, for one store and one installation of the program."""

    home: Home
    program: Program
    connections: Connections

    def part(self, agent: Agent, name: str) -> Part:
        """Return one part, as the agent's module declares it."""
        wiring = WiringSpec(agent, self.program)
        if name == HOOKS:
            agent.wire_hooks(wiring, None)
        elif name == MCP:
            agent.wire_mcp(wiring)
        elif name == MEMORY:
            if switch := load_switches(self.home).get(agent.runtime):
                wiring.earlier = switch.earlier
            agent.wire_memory(wiring)
        elif name == PLUGIN:
            marketplace = str(self.home.plugins / agent.runtime)
            agent.wire_plugin(wiring, marketplace)
            agent.wire_plugin_settings(wiring, marketplace)
        else:
            wiring.program = self.program.for_project()
            agent.wire_hooks(wiring, name)
        return Part(name, wiring)

    def memory_part(self, agent: Agent) -> Part | None:
        """Return the memory part if the agent has been switched to our memory, or else None.

        This goes by our record, since a `false` in the settings may be the user's own.
        """
        return self.part(agent, MEMORY) if agent.runtime in load_switches(self.home) else None

    def present_parts(self, agent: Agent) -> Iterator[Part]:
        """Yield the parts that are wired or recorded as wired, except the memory switch."""
        recorded = self.connections.parts(agent.runtime)
        usual = [HOOKS, MCP, PLUGIN] if agent.plugin_folder else [HOOKS, MCP]
        for name in dict.fromkeys([*usual, *recorded]):
            part = self.part(agent, name)
            if part.is_wired() or name in recorded:
                yield part


def chosen_agents(runtimes: Sequence[str]) -> list[Agent]:
    """Return the named agents, or with no names, those found on this machine."""
    if runtimes:
        return [AGENTS[runtime] for runtime in dict.fromkeys(runtimes)]
    return [a for a in AGENTS.values() if a.has_been_used() or any(map(shutil.which, a.programs))]
