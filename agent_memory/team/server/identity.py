"""Lets a member's browser in, without their key ever being part of an address."""

from agent_memory.accounts.sign_ins import SignIns
from agent_memory.team.protocol import Json
from agent_memory.team.server.calls import MemberRequest, Operation


def _sign_in_token(call: MemberRequest) -> Json:
    return {"token": SignIns(call.backend.accounts).new_token(call.key), "member": call.member.name}


OPERATIONS: dict[str, Operation] = {"sign_in_token": _sign_in_token}
