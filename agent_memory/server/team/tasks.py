"""Shared tasks, whose leases live only here."""

from agent_memory.server.team.calls import Operation

OPERATIONS: dict[str, Operation] = {}
