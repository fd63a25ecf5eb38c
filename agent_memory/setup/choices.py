"""Which parts `setup`, `update` and `uninstall` add and remove."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass

from agent_memory.connect.agent import Agent
from agent_memory.setup.jobs import Job
from agent_memory.setup.parts import HOOKS, MCP, PLUGIN, Parts


@dataclass(frozen=True)
class Wishes:
    hooks: bool = True
    mcp: bool = True
    plugin: bool = False
    projects: Sequence[str] = ()  # whose own files get the hooks, in place of the user's


def setting_up(parts: Parts, agent: Agent, wishes: Wishes) -> Job:
    """A plugin of ours stands in for the user-level hooks and the server, until `uninstall`."""
    wired = {part.name: part for part in parts.present(agent) if part.is_wired()}
    names = [*(wishes.projects or [HOOKS])] * wishes.hooks + [MCP] * wishes.mcp
    replaced, notices = [], []
    is_wished = wishes.plugin and bool(agent.plugin_folder)
    if is_wished and not shutil.which(program := agent.programs[0]):
        notices.append(
            f"It is wired directly. For the plugin, put {program} on PATH and ask again."
        )
    elif (is_wished or PLUGIN in wired) and {HOOKS, MCP} & {*names}:
        names = [PLUGIN, *(name for name in names if name not in (HOOKS, MCP))]
        replaced = [wired[name] for name in (HOOKS, MCP) if name in wired]
    return Job(agent, parts.ledger, [parts.named(agent, name) for name in names], replaced, notices)


def updating(parts: Parts, agent: Agent) -> Job:
    return Job(agent, parts.ledger, [part for part in parts.present(agent) if part.is_wired()])


def uninstalling(parts: Parts, agent: Agent, projects: Sequence[str]) -> Job:
    """Everything, or only the hooks in these projects."""
    going = [parts.named(agent, name) for name in projects] or list(parts.present(agent))
    return Job(agent, parts.ledger, removing=going)
