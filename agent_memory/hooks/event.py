"""One event in one agent's session, and what we have to say to it."""

import os

from agent_memory.connect.agent import BEFORE_TOOL, CAPTURE, COMPACTED, PROMPT, START, Agent
from agent_memory.connect.registry import AGENTS
from agent_memory.hooks.given import Given
from agent_memory.hooks.payload import session_of, text

_OCCASION_KEYS = ("prompt_id", "turn_id", "initialPrompt", "initial_prompt")
_ARGUMENT_KEYS = ("tool_input", "toolInput", "toolArgs")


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
        self.prompts_capture = named.role(name) != BEFORE_TOOL and name not in named.frequent_events
        self.session = session_of(payload)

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

    def context(self, folder: str) -> str:
        """What to tell the model. What it has been told is noted in `folder`."""
        session = f"{self.runtime}:{self.session}"
        given = Given(folder, session)
        # The store's modules take most of a hook's time, so they wait until they are needed.
        if self.role == BEFORE_TOOL and (items := self._about_to_fetch(given)):
            from agent_memory.recall.fetch_note import fetch_note

            return fetch_note(self._directory(), session, items)
        if self.role in (START, PROMPT, COMPACTED) and self._wants_start_note(given):
            from agent_memory.recall.start_note import start_note

            return start_note(self._directory(), session, self.agent.note_bytes)
        return ""

    def _directory(self) -> str:
        return text(self.agent.directory(self.payload)) or os.getcwd()

    def _wants_start_note(self, given: Given) -> bool:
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

    def _about_to_fetch(self, given: Given) -> list[str]:
        tool = str(self.payload.get("tool_name") or self.payload.get("toolName"))
        arguments = next(filter(None, map(self.payload.get, _ARGUMENT_KEYS)), None)
        if not isinstance(arguments, dict) or not _may_concern_github(f"{tool} {arguments}"):
            return []
        from pipeline import github

        if isinstance(arguments.get("tool_input"), dict):  # an MCP tool, called through another
            tool, arguments = str(arguments.get("tool_name")), arguments["tool_input"]
        items = github.fetched_by_command(str(arguments.get("command")))
        if not (items := items or github.fetched_by_tool(tool, arguments)):
            return []
        with given:
            return [item for item in items if given.is_new(item)]


def _may_concern_github(call: str) -> bool:
    return "gh " in call or "github" in call.lower()
