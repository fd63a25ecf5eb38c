"""The record of which agents use our memory in place of their own. The start hook reads it."""

import json
from typing import Any, NamedTuple

from agent_memory.core.atomic import atomic_write
from agent_memory.core.home import Home


class Switch(NamedTuple):
    """When an agent was switched to our memory, and the settings to restore on the way back."""

    at: int
    earlier: dict[str, Any]  # each setting's value before the switch, or None if it had none


def load_switches(home: Home) -> dict[str, Switch]:
    """Return the recorded switches by runtime. A missing or damaged file has none."""
    try:
        saved = json.loads(home.switches.read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
    return {runtime: Switch(**switch) for runtime, switch in saved.items()}


def save_switch(home: Home, runtime: str, switch: Switch | None) -> None:
    """Record an agent's switch, or remove its record if `switch` is None."""
    updated = load_switches(home) | {runtime: switch}
    saved = {name: each._asdict() for name, each in updated.items() if each}
    home.create()
    atomic_write(home.switches, json.dumps(saved, indent=1).encode())
