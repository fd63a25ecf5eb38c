"""Decides which parts `setup`, `update` and `uninstall` add and remove for an agent."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass

from agent_memory.connect.agent import Agent
from agent_memory.core.memory_switches import load_switches
from agent_memory.setup.job import Job
from agent_memory.setup.memory_switch import SwitchBackJob, SwitchJob
from agent_memory.setup.parts import HOOKS, MCP, MEMORY, PLUGIN, Parts


@dataclass(frozen=True)
class SetupOptions:
    """What the user asked `setup` to connect."""

    hooks: bool = True
    mcp: bool = True
    plugin: bool = False
    projects: Sequence[str] = ()  # put the hooks in these projects' files, not the user's
    memory: bool | None = None  # True for our memory, False for the agent's, None for no change


def setup_job(parts: Parts, agent: Agent, wanted: SetupOptions) -> Job:
    """Return the job that connects an agent.

    Once our plugin is installed, it replaces the user-level hooks and the server until `uninstall`.
    """
    wired = {part.name: part for part in parts.present_parts(agent) if part.is_wired()}
    names = list(wanted.projects or [HOOKS]) if wanted.hooks else []
    if wanted.mcp:
        names.append(MCP)
    replaced = []
    notices = []
    program = agent.programs[0]
    wants_plugin = wanted.plugin and bool(agent.plugin_folder)
    if wants_plugin and not shutil.which(program):
        notices.append(
            f"It is wired directly. For the plugin, put {program} on PATH and ask again."
        )
    elif (wants_plugin or PLUGIN in wired) and {HOOKS, MCP} & {*names}:
        names = [PLUGIN, *(name for name in names if name not in (HOOKS, MCP))]
        replaced = [wired[name] for name in (HOOKS, MCP) if name in wired]
    adding = [parts.part(agent, name) for name in names]
    keeping = [part for part in wired.values() if part not in replaced]
    job = Job(
        agent, parts.connections, adding=adding, removing=replaced, notices=notices, keeping=keeping
    )
    if wanted.memory and agent.has_memory:
        if not {MCP, PLUGIN} & {*names, *wired}:
            notices.append("It needs our MCP server, for the `memory` tool.")
        adding.append(parts.part(agent, MEMORY))
        return SwitchJob(**vars(job), home=parts.home)
    return _with_switch_back(parts, job) if wanted.memory is False else job


def update_job(parts: Parts, agent: Agent) -> Job:
    """Return the job that refreshes the parts that are already wired."""
    wired = [part for part in parts.present_parts(agent) if part.is_wired()]
    return Job(agent, parts.connections, adding=wired)


def uninstall_job(parts: Parts, agent: Agent, projects: Sequence[str]) -> Job:
    """Return the job that removes the hooks from these projects, or with none, everything."""
    removing = [parts.part(agent, name) for name in projects] or list(parts.present_parts(agent))
    job = Job(agent, parts.connections, removing=removing)
    return job if projects else _with_switch_back(parts, job)


def _with_switch_back(parts: Parts, job: Job) -> Job:
    """Extend a job to restore the agent's built-in memory, if it was switched to ours."""
    switch = load_switches(parts.home).get(job.agent.runtime)
    if not switch:
        return job
    job.removing.append(parts.part(job.agent, MEMORY))
    return SwitchBackJob(**vars(job), home=parts.home, since=switch.at)
