"""The part of the start note that briefs a session on its task."""

from collections.abc import Callable
from functools import partial

from agent_memory.app.work import HOOK_SECONDS, call, short_busy_timeout
from agent_memory.core.budget import size
from agent_memory.core.errors import UserError
from agent_memory.runtime import hook_errors
from agent_memory.store.caller import Caller
from agent_memory.store.context import StoreContext
from agent_memory.work.model import Data
from agent_memory.work.render import BRIEF_BYTES, brief, caveats
from sinks.errors import StoreError


def task_brief(store: StoreContext, caller: Caller, room: int, takes_over: bool) -> list[str]:
    """Return the brief and its caveats within `room` bytes, or nothing if no task is open.

    With `takes_over`, it gives the session a provisional lease on this identity's own unfinished
    work, but never on the backlog.
    """
    do = partial(call, store, caller, seconds=HOOK_SECONDS)
    result = do("resume_work")
    if takes_over and result["reason"] in ("interrupted", "held"):
        try:
            with short_busy_timeout(store):
                result = _take_lease(do, result)
        except UserError:  # another session was quicker, or the team server is out of reach
            result = do("resume_work")
        except StoreError as error:  # the brief is worth having without the lease
            hook_errors.record(str(store.home.folder), f"{caller.agent} takeover", str(error))
    room = min(room, BRIEF_BYTES) - sum(size(line) + 1 for line in caveats(result))
    return [brief(result, room), *caveats(result)] if result["task"] else []


def _take_lease(do: Callable[..., Data], result: Data) -> Data:
    """Renew or claim the lease on a brief's task, and return the brief as it then is."""
    task = result["task"]
    if result["reason"] == "held":
        do("renew_session")
        return do("resume_work")
    do("take_over_task", {"task": task["id"], "version": task["version"]})
    return do("resume_work") | {"reason": "taken_over"}
