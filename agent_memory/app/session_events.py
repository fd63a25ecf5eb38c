"""Decides what a session's events mean for its leases, and when context is due.

Every hook imports this module. It works from small state files, and loads the store only when
they show that there may be something to do.
"""

from agent_memory.connect.agent import COMPACTED, END, PROMPT, START, STOP, Agent
from agent_memory.runtime.lease_file import BETWEEN_TURNS_SECONDS, WHILE_OPEN_SECONDS, LeaseFile
from agent_memory.runtime.processes import AgentProcess
from agent_memory.runtime.session_state import SessionState

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def update_leases(folder: str, agent: Agent, session: str, role: str) -> None:
    """Keep a session's leases on any activity, and let them expire at its end.

    No task is changed.
    """
    lease_file = LeaseFile.of(folder, session)
    if not lease_file.exists():
        return
    with lease_file:
        if role == END:
            _end_session(lease_file)
        elif not (role == STOP and lease_file.has_ended):  # some agents stop once more as they exit
            may_be_over = role == STOP and not agent.one_session_per_process
            seconds = BETWEEN_TURNS_SECONDS if may_be_over else WHILE_OPEN_SECONDS
            had_ended = lease_file.has_ended  # a heartbeat that missed this would renew too late
            has_heartbeat = lease_file.keep(agent.programs, seconds)
            if had_ended or (not has_heartbeat and lease_file.is_renewal_due):
                _tell_store(lease_file, "renew_session")


def end_previous_session(folder: str, agent: Agent, session: str) -> None:
    """End the session that the agent's process has left by /clear or /resume.

    The agent does not always report that end itself.
    """
    if not agent.one_session_per_process:
        return
    for lease_file in LeaseFile.every(folder):
        with lease_file:
            is_other = lease_file.caller.get("session") not in (None, session)
            if is_other and not lease_file.has_ended and lease_file.process == AgentProcess().pid:
                _end_session(lease_file)


def is_start_note_due(
    state: SessionState,
    agent: Agent,
    role: str,
    *,
    source: object,
    prompt: object,
    transcript: str | None,
) -> bool:
    """Return whether the model needs the start note at this event, and record that it gets it.

    `source` is why the session started, such as "resume". With `prompt`, which is anything that
    identifies the prompt, it tells a new start from a second hook running for the same one.
    """
    with state:
        marker = agent.compaction_marker
        if marker and transcript and state.find_new_marker(transcript, marker):
            state.has_start_note = False
        if role == PROMPT or (source == "resume" and agent.keeps_note_on_resume):
            is_due = not state.has_start_note
        elif role == START:
            is_new = state.record_event(f"{source == 'compact'} {source == 'resume'} {prompt}")
            is_due = is_new or not state.has_start_note
        else:
            is_due = False
        state.has_start_note = role != COMPACTED
    return is_due


def new_github_fetches(state: SessionState, tool: str, arguments: dict[str, object]) -> list[str]:
    """Return the GitHub issues and pull requests that a tool call is about to fetch.

    Any that another hook has just handled are left out.
    """
    call = f"{tool} {arguments}"
    if "gh " not in call and "github" not in call.lower():
        return []
    from pipeline import github

    command = str(arguments.get("command"))
    items = github.fetched_by_command(command) or github.fetched_by_tool(tool, arguments)
    if not items:
        return []
    with state:
        return [item for item in items if state.record_event(item)]


def stop_reminder(
    folder: str, session: str, directory: str, is_attended: "Callable[[], bool]"
) -> str:
    """Return a reminder to record substantial work that nothing durable records, or "".

    A session is reminded at most once.
    """
    lease_file = LeaseFile.of(folder, session)
    state = SessionState(folder, session)
    identities = []
    if lease_file.exists():
        with lease_file:
            if lease_file.has_ended:
                return ""
            identities = list(lease_file.leases)
    elif not state.exists():
        return ""
    with state:
        if state.was_prompted or not (identities or (state.edited_since and is_attended())):
            return ""
        from agent_memory.app.hook_context.stop import reminder_text

        prompt = reminder_text(directory, session, identities, state.edited_since, is_attended())
        state.was_prompted = bool(prompt)
        state.reset_edits()
        return prompt


def _end_session(lease_file: LeaseFile) -> None:
    lease_file.end()
    _tell_store(lease_file, "end_session")


def _tell_store(lease_file: LeaseFile, action: str) -> None:
    from agent_memory.app.work import change_session_leases

    change_session_leases(lease_file, action)
