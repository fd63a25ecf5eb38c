"""The record of which agents use our memory in place of their own. The start hook reads it."""

import json
from typing import Any, NamedTuple

from agent_memory.core.atomic import atomic_write
from agent_memory.core.home import Home


class Switch(NamedTuple):
    at: int
    earlier: dict[str, Any]  # each setting's value before the switch, or None if it had none


def switches(home: Home) -> dict[str, Switch]:
    """By runtime."""
    try:
        saved = json.loads(home.switches.read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
    return {runtime: Switch(**switch) for runtime, switch in saved.items()}


def note_switch(home: Home, runtime: str, switch: Switch | None) -> None:
    noted = (switches(home) | {runtime: switch}).items()
    home.create()
    saved = {name: each._asdict() for name, each in noted if each}
    atomic_write(home.switches, json.dumps(saved, indent=1).encode())
