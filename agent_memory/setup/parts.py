"""An agent is connected in parts, each of which can be there or not."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from agent_memory.connect.agent import Agent
from agent_memory.connect.registry import AGENTS
from agent_memory.core.home import Home
from agent_memory.core.memory_switches import switches
from agent_memory.setup.commands import Program
from agent_memory.setup.connections import Connections
from agent_memory.setup.document import SettingsError
from agent_memory.setup.files import read
from agent_memory.setup.spec import Wiring

# A project's hooks are a part too, named by the project's directory.
HOOKS, MCP, PLUGIN, MEMORY = "hooks", "mcp", "plugin", "memory"


@dataclass(frozen=True)
class Part:
    name: str
    wiring: Wiring

    @property
    def is_a_projects(self) -> bool:
        return self.name not in (HOOKS, MCP, PLUGIN, MEMORY)

    def is_wired(self) -> bool:
        """In any degree. A plugin counts only if we installed it, from a marketplace of our own."""
        for file in self.wiring.files[:1] if self.name == PLUGIN else self.wiring.files:
            with suppress(SettingsError, OSError):
                if file.holds_any(read(file.path)):
                    return True
        return False


@dataclass(frozen=True)
class Parts:
    home: Home
    program: Program
    ledger: Connections

    def named(self, agent: Agent, name: str) -> Part:
        part = Part(name, wiring := Wiring(agent, self.program))
        if name == HOOKS:
            agent.wire_hooks(wiring, None)
        elif name == MCP:
            agent.wire_mcp(wiring)
        elif name == MEMORY:
            if switch := switches(self.home).get(agent.runtime):
                wiring.earlier = switch.earlier
            agent.wire_memory(wiring)
        elif name == PLUGIN:
            marketplace = str(self.home.plugins / agent.runtime)
            agent.wire_plugin(wiring, marketplace)
            agent.wire_plugin_settings(wiring, marketplace)
        else:
            wiring.program = self.program.for_a_project()
            agent.wire_hooks(wiring, name)
        return part

    def switch(self, agent: Agent) -> Part | None:
        """If it has been switched to our memory. Only the record tells our `false` from another."""
        return self.named(agent, MEMORY) if agent.runtime in switches(self.home) else None

    def present(self, agent: Agent) -> Iterator[Part]:
        """Those that are wired, or were when we last looked, but for the switch of memory."""
        noted = self.ledger.parts(agent.runtime)
        for name in dict.fromkeys([HOOKS, MCP, *[PLUGIN] * bool(agent.plugin_folder), *noted]):
            if (part := self.named(agent, name)).is_wired() or name in noted:
                yield part


def chosen_agents(runtimes: Sequence[str]) -> list[Agent]:
    """Those named, else those on this machine."""
    if runtimes:
        return [AGENTS[runtime] for runtime in dict.fromkeys(runtimes)]
    return [a for a in AGENTS.values() if a.has_been_used() or any(map(shutil.which, a.programs))]
