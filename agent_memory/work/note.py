"""Work in the start note."""

from agent_memory.errors import UserError
from agent_memory.hooks import errors
from agent_memory.knowledge.caller import Caller
from agent_memory.recall.shelf import Shelf
from agent_memory.work.local import call, impatient
from agent_memory.work.model import Data
from agent_memory.work.showing import BRIEF_BYTES, brief
from sinks.sqlite.database import StoreError


def work_note(shelf: Shelf, caller: Caller, room: int, takes_over: bool) -> list[str]:
    """The brief. Only this identity's own unfinished work is ever claimed, never the backlog."""
    result = call(shelf, caller, "resume_work")
    if takes_over and result["reason"] in ("interrupted", "held"):
        try:
            with impatient(shelf):
                result = _bound(shelf, caller, result)
        except UserError:  # another session was quicker
            result = call(shelf, caller, "resume_work")
        except StoreError as error:  # the brief is worth having without the lease
            errors.record(str(shelf.home.folder), f"{caller.agent} takeover", str(error))
    return [brief(result, min(room, BRIEF_BYTES))] if result["task"] else []


def _bound(shelf: Shelf, caller: Caller, result: Data) -> Data:
    task = result["task"]
    if result["reason"] == "held":
        call(shelf, caller, "renew_session")
        return call(shelf, caller, "resume_work")
    call(shelf, caller, "claim_task", {"task": task["id"], "version": task["version"]})
    return call(shelf, caller, "resume_work") | {"reason": "taken_over"}
