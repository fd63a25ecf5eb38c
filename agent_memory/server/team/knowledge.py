"""Memories and anchors, to and from members' machines."""

from agent_memory.server.team.calls import Operation

OPERATIONS: dict[str, Operation] = {}
