"""One event in one agent's session, and what we have to say to it."""

import os
import re

from agent_memory.connect.agent import (
    BEFORE_TOOL,
    CAPTURE,
    COMPACTED,
    PROMPT,
    STAMP,
    START,
    STOP,
    Agent,
)
from agent_memory.connect.registry import AGENTS
from agent_memory.app import session_events
from agent_memory.runtime.payload import session_of, text
from agent_memory.runtime.session_state import SessionState

_OCCASION_KEYS = ("prompt_id", "turn_id", "initialPrompt", "initial_prompt")
_ARGUMENT_KEYS = ("tool_input", "toolInput", "toolArgs")
_CALL_KEYS = ("tool_use_id", "toolUseId")
_OWN_TOOL = r"(?:^|_)agent[-_]memory[-_]+([a-z]+)$"  # in every agent's spelling


class Event:
    def __init__(self, runtime: str, name: str, payload: dict[str, object]) -> None:
        named = AGENTS.get(runtime, Agent())
        # Several agents also run the hooks that were installed for another.
        borrowers = (each for each in AGENTS.values() if each.is_behind(runtime, payload))
        self.agent = next(borrowers, named)
        self.runtime = self.agent.runtime or runtime
        self.name = name
        self.payload = payload
        self.role = self.agent.role(name) or CAPTURE
        is_frequent = named.role(name) in (BEFORE_TOOL, STAMP) or name in named.frequent_events
        self.prompts_capture = not is_frequent
        self.session = session_of(payload)
        self._session_id = f"{self.runtime}:{self.session}"
        self._is_own_session = bool(self.session) and not self.agent.is_subagent(payload)

    def facts(self) -> dict[str, object]:
        """For the ingester: ids and paths, never text."""
        facts = {
            "runtime": self.runtime,
            "event": self.name,
            "session": self.session,
            "transcript": text(self.agent.transcript(self.payload)),
            "cwd": text(self.agent.unrecorded_directory(self.payload)),
        }
        return {name: fact for name, fact in facts.items() if fact is not None}

    def reply(self, folder: str, is_probe: bool) -> object:
        """What to print, if anything. What the model has been told is noted in `folder`."""
        given = SessionState(folder, self._session_id)
        if self.role == STOP and (prompt := self._prompt_at_stop(folder)):
            return {"decision": "block", "reason": prompt}
        context = ""
        if self.role in (BEFORE_TOOL, STAMP):
            context = self._before_tool(folder, given)
        elif self.role in (START, PROMPT, COMPACTED):
            context = self._at_start(folder, given, is_probe)
        return self.agent.reply(self.name, context)

    def follow(self, folder: str) -> None:
        """Look after the session's leases, if it has any."""
        if self.session:
            session_events.follow(folder, self.agent, self._session_id, self.role)

    # The store's modules take most of a hook's time, so they wait until they are needed.

    def _at_start(self, folder: str, given: SessionState, is_probe: bool) -> str:
        source = self.payload.get("source")
        if source in ("clear", "resume", "fork"):
            session_events.end_predecessor(folder, self.agent, self._session_id)
        if not self._wants_start_note(given):
            return ""
        from agent_memory.app.hook_context.session_start import start_note

        is_opening = self._is_own_session and source != "compact" and not is_probe
        takes_over = is_opening and self.agent.names_its_calls
        return start_note(self._directory(), self._session_id, self.agent.note_bytes, takes_over)

    def _before_tool(self, folder: str, given: SessionState) -> str:
        tool, arguments = self._call()
        if "memory" in tool and (own := re.search(_OWN_TOOL, tool)):
            if self._is_own_session:
                from agent_memory.runtime.call_context import CallContexts

                CallContexts(folder, own[1], arguments).leave(self._session_id, self._directory())
        elif tool in self.agent.editors:
            return self._before_edit(folder, given, tool, arguments)
        elif self.role == BEFORE_TOOL and (items := _about_to_fetch(given, tool, arguments)):
            from agent_memory.app.hook_context.pre_fetch import fetch_note

            return fetch_note(self._directory(), self._session_id, items)
        return ""

    def _before_edit(
        self, folder: str, given: SessionState, tool: str, arguments: dict[str, object]
    ) -> str:
        """Returns what to tell the model about the files that it is changing."""
        from agent_memory.hooks.edited_files import files_in, worth_a_look

        with given:
            if given.is_new(f"{tool} {arguments} {list(map(self.payload.get, _CALL_KEYS))}"):
                given.count_edit()
            if self.role != BEFORE_TOOL or not self.session:
                return ""
            files = [f for f in files_in(arguments, self._directory()) if not given.has_edited(f)]
            given.note_edited(files := worth_a_look(folder, files))
        if not files:
            return ""
        from agent_memory.app.hook_context.pre_edit import edit_note

        notes = (edit_note(self._directory(), self._session_id, file) for file in files)
        return "\n".join(filter(None, notes))

    def _prompt_at_stop(self, folder: str) -> str:
        is_again = self.payload.get("stop_hook_active") or self.payload.get("stopHookActive")
        if is_again or not (self._is_own_session and self.agent.heeds_stop):
            return ""
        return session_events.prompt_at_stop(
            folder,
            self._session_id,
            self._directory(),
            lambda: self.agent.is_attended(self.payload),
        )

    def _call(self) -> tuple[str, dict[str, object]]:
        tool = str(self.payload.get("tool_name") or self.payload.get("toolName"))
        arguments = next(filter(None, map(self.payload.get, _ARGUMENT_KEYS)), None)
        if not isinstance(arguments, dict):
            return tool, {"input": arguments} if arguments else {}
        if isinstance(arguments.get("tool_input"), dict):  # an MCP tool, called through another
            return str(arguments.get("tool_name")), arguments["tool_input"]
        return tool, arguments

    def _directory(self) -> str:
        return text(self.agent.directory(self.payload)) or os.getcwd()

    def _wants_start_note(self, given: SessionState) -> bool:
        agent, source = self.agent, self.payload.get("source")
        if not (self.session and agent.keeps_note):
            return self.role == START
        with given:
            transcript = agent.compaction_sign and text(agent.transcript(self.payload))
            if transcript and given.has_gained(transcript, agent.compaction_sign):
                given.has_start_note = False
            if self.role == PROMPT or (source == "resume" and agent.keeps_note_on_resume):
                is_wanted = not given.has_start_note
            else:
                occasion = next(filter(None, map(self.payload.get, _OCCASION_KEYS)), None)
                is_wanted = self.role == START and (
                    given.is_new(f"{source == 'compact'} {source == 'resume'} {occasion}")
                    or not given.has_start_note
                )
            given.has_start_note = self.role != COMPACTED
        return is_wanted


def _about_to_fetch(given: SessionState, tool: str, arguments: dict[str, object]) -> list[str]:
    call = f"{tool} {arguments}"
    if not ("gh " in call or "github" in call.lower()):
        return []
    from pipeline import github

    items = github.fetched_by_command(str(arguments.get("command")))
    if not (items := items or github.fetched_by_tool(tool, arguments)):
        return []
    with given:
        return [item for item in items if given.is_new(item)]
