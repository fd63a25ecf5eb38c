"""Which parts `setup`, `update` and `uninstall` add and remove."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass

from agent_memory.connect.agent import Agent
from agent_memory.core.memory_switches import switches
from agent_memory.setup.memory_switch import Switching, SwitchingBack
from agent_memory.setup.parts import HOOKS, MCP, MEMORY, PLUGIN, Parts
from agent_memory.setup.plan import Job


@dataclass(frozen=True)
class SetupOptions:
    hooks: bool = True
    mcp: bool = True
    plugin: bool = False
    projects: Sequence[str] = ()  # whose own files get the hooks, in place of the user's
    memory: bool | None = None  # ours, or its own; None leaves it as it is


def setting_up(parts: Parts, agent: Agent, wishes: SetupOptions) -> Job:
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
    adding = [parts.named(agent, name) for name in names]
    staying = [part for part in wired.values() if part not in replaced]
    job = Job(agent, parts.ledger, adding, replaced, notices, staying)
    if wishes.memory and agent.has_memory:
        if not {MCP, PLUGIN} & {*names, *wired}:
            notices.append("It needs our MCP server, for the `memory` tool.")
        adding.append(parts.named(agent, MEMORY))
        return Switching(**vars(job), home=parts.home)
    return _switching_back(parts, job) if wishes.memory is False else job


def updating(parts: Parts, agent: Agent) -> Job:
    return Job(agent, parts.ledger, [part for part in parts.present(agent) if part.is_wired()])


def uninstalling(parts: Parts, agent: Agent, projects: Sequence[str]) -> Job:
    """Everything, or only the hooks in these projects."""
    going = [parts.named(agent, name) for name in projects] or list(parts.present(agent))
    job = Job(agent, parts.ledger, removing=going)
    return job if projects else _switching_back(parts, job)


def _switching_back(parts: Parts, job: Job) -> Job:
    if not (switch := switches(parts.home).get(job.agent.runtime)):
        return job
    job.removing.append(parts.named(job.agent, MEMORY))
    return SwitchingBack(**vars(job), home=parts.home, since=switch.at)
