"""The reminder that a session is given as it stops, if its work would otherwise be lost."""

from collections.abc import Sequence

from agent_memory.app.stores import open_store
from agent_memory.app.work import call
from agent_memory.core.config import load_config
from agent_memory.core.home import Home
from agent_memory.core.times import rfc3339
from agent_memory.store.privacy import agent_in

_ENDING = (
    "record a lesson with its `memory` tool, or say that nothing durable changed. Then give your"
    " answer. You are asked only once."
)


def reminder_text(
    directory: str,
    session: str,
    identities: Sequence[str],
    edited_since: int | None,
    is_attended: bool,
) -> str:
    """Return the reminder if an iteration is running or edits are unsaved, and else nothing."""
    home = Home()
    config = load_config(home.config)
    with open_store(home, config, agent_in(directory, session)) as store:
        if not (config.has_work and config.work.stop_prompt):
            return ""
        agent, _, _ = session.partition(":")
        caller = store.caller(directory, agent, session)
        callers = [caller._replace(identity=name) for name in identities] or [caller]
        statuses = [call(store, each, "session_status") for each in callers]
    if running := [id for status in statuses for id in status["running"]]:
        return (
            f"An iteration of {running[0]} is still running. Before you stop, call agent-memory's"
            f" `work` with checkpoint_iteration, {_ENDING}"
        )
    tasks = [task for status in statuses for task in status["tasks"]]
    held = [task["id"] for task in tasks if not task["lease"]["provisional"]]
    is_unsaved = (rfc3339(edited_since) or "") > (statuses[0]["saved_at"] or "")
    if not (is_unsaved and (held or is_attended)):
        return ""
    if held:
        how = f"call agent-memory's `work` with checkpoint_iteration for {held[0]}"
    else:
        how = (
            "save what is unfinished with agent-memory's `work` (create_task, checkpoint_iteration)"
        )
        if tasks:
            how += f", or checkpoint {tasks[0]['id']} if that is what you worked on"
    return f"This session has edited files, and not recorded why. Before you stop, {how}, {_ENDING}"
