"""The operations that tell a member who they are, and sign their browser in."""

from agent_memory.accounts.sign_ins import SignIns
from agent_memory.team.protocol import API_VERSION, Json
from agent_memory.team.server.calls import MemberRequest, Operation
from agent_memory.team.server.shares import visible_shares


def _hello(call: MemberRequest) -> Json:
    """Return the name of the key's holder, and the shares that they can reach."""
    return {"version": API_VERSION, "member": call.member.name, "shares": visible_shares(call)}


def _sign_in_token(call: MemberRequest) -> Json:
    """Return a token for a sign-in link, so that the member's key is never part of an address."""
    token = SignIns(call.backend.accounts).new_token(call.key_id)
    return {"token": token, "member": call.member.name}


OPERATIONS: dict[str, Operation] = {"hello": _hello, "sign_in_token": _sign_in_token}
