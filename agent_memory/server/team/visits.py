"""Lets a member's browser in, without their key ever being part of an address."""

from agent_memory.server.sign_ins import SignIns
from agent_memory.server.team.calls import Call, Operation
from agent_memory.team.protocol import Json


def _sign_in_token(call: Call) -> Json:
    return {"token": SignIns(call.backend.accounts).new_token(call.key), "member": call.member.name}


OPERATIONS: dict[str, Operation] = {"sign_in_token": _sign_in_token}
