"""Taking sessions in, and taking them out again."""

from agent_memory.server.team.calls import Operation

OPERATIONS: dict[str, Operation] = {}
