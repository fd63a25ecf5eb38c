"""Refuses an agent's shell the commands that only the person may run.

`forget` has rules of its own, in `forget.py`. What an agent may read is in `store/privacy.py`.
"""

from agent_memory.connect.detect import calling_agent
from agent_memory.core.config import load_config
from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.store.privacy import has_private_projects


def require_person(action: str) -> None:
    """Refuse a command if an agent's shell runs it."""
    agent, _ = calling_agent()
    if agent:
        raise UserError(
            f"Only you can {action}, and {agent} ran this command. Use a terminal of your own.",
            "forbidden",
        )


def require_person_if_private(action: str) -> None:
    """Refuse an agent a command that reaches every project, if any is sealed or excluded."""
    agent, _ = calling_agent()
    if agent and has_private_projects(load_config(Home().config)):
        require_person(f"{action} while some projects are sealed or excluded")
