"""Parses one hook event, passes it to the right use case, and renders the reply."""

import os
import re

from agent_memory.app import session_events
from agent_memory.connect.agent import (
    AFTER_COMMAND,
    BEFORE_TOOL,
    CAPTURE,
    COMPACTED,
    IDENTIFY_CALL,
    PROMPT,
    START,
    STOP,
    Agent,
)
from agent_memory.connect.registry import AGENTS
from agent_memory.runtime.payload import session_of, short_string
from agent_memory.runtime.session_state import SessionState

_PROMPT_KEYS = ("prompt_id", "turn_id", "initialPrompt", "initial_prompt")
_ARGUMENT_KEYS = ("tool_input", "toolInput", "toolArgs")
_CALL_ID_KEYS = ("tool_use_id", "toolUseId")
_OWN_TOOL = r"(?:^|_)agent[-_]memory[-_]+(?P<name>[a-z]+)$"  # in every agent's spelling


class Event:
    """One event in an agent's session.

    `runtime` and `name` come from the hook's command line, and `payload` from its stdin.
    """

    def __init__(self, runtime: str, name: str, payload: dict[str, object]) -> None:
        installed_for = AGENTS.get(runtime, Agent())
        # Several agents also run the hooks that were installed for another.
        actual_agents = (
            each for each in AGENTS.values() if each.is_running_hook_of(runtime, payload)
        )
        self.agent = next(actual_agents, installed_for)
        self.runtime = self.agent.runtime or runtime
        self.name = name
        self.payload = payload
        self.role = self.agent.role(name) or CAPTURE
        is_frequent = (
            installed_for.role(name) in (BEFORE_TOOL, IDENTIFY_CALL, AFTER_COMMAND)
            or name in installed_for.frequent_events
        )
        self.triggers_capture = not is_frequent
        self.session = session_of(payload)
        self._session_id = f"{self.runtime}:{self.session}"
        self._is_main_session = bool(self.session) and not self.agent.is_subagent(payload)

    def spool_message(self) -> dict[str, object]:
        """Return the event as a message for the ingester: ids and paths, never text."""
        message = {
            "runtime": self.runtime,
            "event": self.name,
            "session": self.session,
            "transcript": short_string(self.agent.transcript(self.payload)),
            "cwd": short_string(self.agent.unrecorded_directory(self.payload)),
        }
        return {key: value for key, value in message.items() if value is not None}

    def reply(self, folder: str, is_probe: bool) -> object:
        """Return the JSON value to print for the agent, or None.

        What the model has been told is recorded in `folder`. `is_probe` is true when `doctor` runs
        the hook, and then no task is taken over.
        """
        state = SessionState(folder, self._session_id)
        reminder = self._stop_reminder(folder) if self.role == STOP else ""
        if reminder:
            return {"decision": "block", "reason": reminder}
        context = ""
        if self.role in (BEFORE_TOOL, IDENTIFY_CALL):
            context = self._before_tool(folder, state)
        elif self.role in (START, PROMPT, COMPACTED):
            context = self._at_start(folder, state, is_probe)
        if self.role in (BEFORE_TOOL, AFTER_COMMAND):  # one agent has a single event for both
            context = "\n".join(filter(None, [context, self._after_failure(folder)]))
        return self.agent.reply(self.name, context)

    def follow(self, folder: str) -> None:
        """Keep or end the session's leases, if it has any."""
        if self.session:
            session_events.update_leases(folder, self.agent, self._session_id, self.role)

    def supply_project(self, folder: str) -> None:
        """Record the session's project for the watcher, which may not be allowed to read it."""
        from agent_memory.runtime.watcher_access import may_need_project

        directory = short_string(self.agent.directory(self.payload))
        if directory and os.path.isdir(directory) and may_need_project(folder, directory):
            from agent_memory.app.folder_access import record_project

            record_project(directory)

    # The store's modules take most of a hook's time, so each is imported only when needed.

    def _at_start(self, folder: str, state: SessionState, is_probe: bool) -> str:
        """Return the start note, or "" if the model already has it."""
        source = self.payload.get("source")
        if source in ("clear", "resume", "fork"):
            session_events.end_previous_session(folder, self.agent, self._session_id)
        if not self._is_start_note_due(state):
            return ""
        from agent_memory.app.hook_context.note_client import ask_watcher

        is_opening = self._is_main_session and source != "compact" and not is_probe
        takes_over = is_opening and self.agent.identifies_its_calls
        request = (self._directory(), self._session_id, self.agent.note_bytes, takes_over)
        if (note := ask_watcher(folder, *request)) is not None:
            return note
        from agent_memory.app.hook_context.session_start import start_note

        return start_note(*request)

    def _before_tool(self, folder: str, state: SessionState) -> str:
        """Return the context for a tool call, or record who is calling one of our own tools."""
        tool, arguments = self._tool_call()
        own_tool = re.search(_OWN_TOOL, tool) if "memory" in tool else None  # spares a compile
        if own_tool:
            if self._is_main_session:
                from agent_memory.runtime.call_context import CallContexts

                calls = CallContexts(folder, own_tool["name"], arguments)
                calls.record(self._session_id, self._directory())
            return ""
        if tool in self.agent.editors:
            return self._before_edit(folder, state, tool, arguments)
        if self.role != BEFORE_TOOL:
            return ""
        items = session_events.new_github_fetches(state, tool, arguments)
        if not items:
            return ""
        from agent_memory.app.hook_context.pre_fetch import pre_fetch_context

        return pre_fetch_context(self._directory(), self._session_id, items)

    def _before_edit(
        self, folder: str, state: SessionState, tool: str, arguments: dict[str, object]
    ) -> str:
        """Count an edit, and return what is attached to the files that it changes."""
        from agent_memory.hooks.edited_files import files_in, files_to_check

        with state:
            call_ids = [self.payload.get(key) for key in _CALL_ID_KEYS]
            if state.record_event(f"{tool} {arguments} {call_ids}"):
                state.count_edit()
            if self.role != BEFORE_TOOL or not self.session:
                return ""
            files = [f for f in files_in(arguments, self._directory()) if not state.has_edited(f)]
            files = files_to_check(folder, files)
            state.mark_edited(files)
        if not files:
            return ""
        from agent_memory.app.hook_context.pre_edit import pre_edit_context

        contexts = (pre_edit_context(self._directory(), self._session_id, file) for file in files)
        return "\n".join(filter(None, contexts))

    def _after_failure(self, folder: str) -> str:
        """Return how an earlier session got past the error of a command that has just failed."""
        tool, arguments = self._tool_call()
        output = self.agent.failure(self.payload) if tool == self.agent.shell else None
        if not (self.session and isinstance(output, str)):
            return ""
        command = str(arguments.get("command"))
        from agent_memory.app.hook_context.failure_filter import errors_to_look_up

        errors = errors_to_look_up(folder, self._directory(), self._session_id, command, output)
        if not errors:
            return ""
        from agent_memory.app.hook_context.after_failure import after_failure_context

        return after_failure_context(self._directory(), self._session_id, command, errors)

    def _stop_reminder(self, folder: str) -> str:
        is_repeat = self.payload.get("stop_hook_active") or self.payload.get("stopHookActive")
        if is_repeat or not (self._is_main_session and self.agent.continues_on_stop):
            return ""
        return session_events.stop_reminder(
            folder,
            self._session_id,
            self._directory(),
            lambda: self.agent.is_attended(self.payload),
        )

    def _tool_call(self) -> tuple[str, dict[str, object]]:
        """Return the name and arguments of the tool that is about to be called."""
        tool = str(self.payload.get("tool_name") or self.payload.get("toolName"))
        arguments = self._first_value(_ARGUMENT_KEYS)
        if not isinstance(arguments, dict):
            return tool, {"input": arguments} if arguments else {}
        if isinstance(arguments.get("tool_input"), dict):  # an MCP tool, called through another
            return str(arguments.get("tool_name")), arguments["tool_input"]
        return tool, arguments

    def _directory(self) -> str:
        return short_string(self.agent.directory(self.payload)) or os.getcwd()

    def _is_start_note_due(self, state: SessionState) -> bool:
        if not (self.session and self.agent.keeps_note):
            return self.role == START
        return session_events.is_start_note_due(
            state,
            self.agent,
            self.role,
            source=self.payload.get("source"),
            prompt=self._first_value(_PROMPT_KEYS),
            transcript=short_string(self.agent.transcript(self.payload)),
        )

    def _first_value(self, keys: tuple[str, ...]) -> object:
        """Return the payload's first non-empty value under any of these keys."""
        return next(filter(None, map(self.payload.get, keys)), None)
