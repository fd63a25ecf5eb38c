"""Checks that an agent that was switched to our memory has not turned its own on again."""

import os
from collections.abc import Iterator

from agent_memory.app.stores import open_store
from agent_memory.connect.agent import Agent
from agent_memory.core.config import load_config
from agent_memory.core.failures import EXPECTED_ERRORS, error_message
from agent_memory.doctor.check import Check
from agent_memory.setup.memory_import import working_directories
from agent_memory.setup.memory_switch import memory_settings
from agent_memory.setup.parts import Part, Parts
from agent_memory.store.privacy import OWNER
from pipeline.projects import checkout_of


def memory_checks(parts: Parts, agent: Agent) -> Iterator[Check]:
    """Check an agent's memory settings, if it has been switched to our memory."""
    part = parts.memory_part(agent)
    if not part:
        return
    try:
        with open_store(parts.home, load_config(parts.home.config), OWNER) as store:
            directories = working_directories(agent, store)
        problems = list(_problems(part, directories))
    except EXPECTED_ERRORS as error:
        problems = [(error_message(error, parts.home), "Correct that, and run `doctor` again.")]
    for problem, fix in problems:
        yield Check(agent.runtime, "memory", "failure", problem, fix)
    if not problems:
        state = "its own is off" if part.wiring.files else "its own has no off switch"
        yield Check(agent.runtime, "memory", "ok", f"it uses ours, and {state}")


def _problems(part: Part, directories: list[str]) -> Iterator[tuple[str, str]]:
    """Yield each reason why the built-in memory may be on, with its fix."""
    agent = part.wiring.agent
    setup = f"`agent-memory setup {agent.runtime} --memory`"
    for path, entry, value in memory_settings(part):
        if value is not False:
            problem = f"its own may be on again: `{'.'.join(entry.keys)}` is not false in {path}"
            yield problem, f"Run {setup}, or with --no-memory to keep its own."
    checkouts = filter(None, map(checkout_of, directories))
    folders = sorted(filter(os.path.isdir, {*directories, *checkouts}))
    for cause in dict.fromkeys(agent.memory_overrides(part.wiring, folders)):
        yield f"its own may be on again, by {cause}", f"Take that out, then run {setup}."
