"""What a session's events mean for its tasks. The store is opened only if there may be any."""

from agent_memory.connect.agent import END, STOP, Agent
from agent_memory.runtime.lease_file import WHILE_IN_DOUBT_SECONDS, WHILE_OPEN_SECONDS, LeaseFile
from agent_memory.runtime.processes import Host
from agent_memory.runtime.session_state import SessionState

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def follow(folder: str, agent: Agent, session: str, role: str) -> None:
    """Any activity keeps its leases, and its end lets them expire. No task is changed."""
    if not (holding := LeaseFile.of(folder, session)).exists():
        return
    with holding:
        if role == END:
            _end(holding)
        elif not (role == STOP and holding.has_ended):  # some agents stop once more as they exit
            is_in_doubt = role == STOP and not agent.one_session_a_process
            seconds = WHILE_IN_DOUBT_SECONDS if is_in_doubt else WHILE_OPEN_SECONDS
            had_ended = holding.has_ended  # a keeper that has not noticed would renew too late
            is_kept = holding.keep(agent.programs, seconds)
            if had_ended or (not is_kept and holding.is_renewal_due):
                _tell_store(holding, "renew_session")


def end_predecessor(folder: str, agent: Agent, session: str) -> None:
    """After /clear or /resume the process has left its last session, whether it said so or not."""
    for holding in LeaseFile.every(folder) if agent.one_session_a_process else ():
        with holding:
            is_other = holding.caller.get("session") not in (None, session)
            if is_other and not holding.has_ended and holding.process == Host().pid:
                _end(holding)


def prompt_at_stop(
    folder: str, session: str, directory: str, is_attended: "Callable[[], bool]"
) -> str:
    """Once a session, if it has done substantial work that nothing durable records."""
    holding, given = LeaseFile.of(folder, session), SessionState(folder, session)
    identities = []
    if holding.exists():
        with holding:
            if holding.has_ended:
                return ""
            identities = list(holding.leases)
    elif not given.exists():
        return ""
    with given:
        if given.was_prompted or not (identities or (given.edited_since and is_attended())):
            return ""
        from agent_memory.app.hook_context.stop import reminder

        prompt = reminder(directory, session, identities, given.edited_since, is_attended())
        given.was_prompted = bool(prompt)
        given.drop_edits()
        return prompt


def _end(holding: LeaseFile) -> None:
    holding.end()
    _tell_store(holding, "end_session")


def _tell_store(holding: LeaseFile, action: str) -> None:
    from agent_memory.app.work import for_session

    for_session(holding, action)
