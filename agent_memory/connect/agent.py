"""What there is to know about connecting an agent.

Every hook imports this package, so none of it may import anything that takes time, even `typing`.
"""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence
    from typing import Any

    from agent_memory.setup.builtin_memory import Finds
    from agent_memory.setup.spec import Wiring

    Payload = Mapping[str, Any]

NAME = "agent-memory"  # of the MCP server, the plugin, and our entry wherever one is named

# What an event is to us. Each keeps its session's leases, or ends them, and each but those before a
# tool prompts capture.
START = "start"  # give the start note
PROMPT = "prompt"  # give it, unless the model still has it
COMPACTED = "compacted"  # the model has lost it
BEFORE_TOOL = "before tool"  # stamp a call of ours, count an edit, or give a note
STAMP = "stamp"  # the same, where no note can be given
STOP = "stop"
END = "end"
CAPTURE = "capture"

OWN_TOOLS = ".*agent.memory.*"  # a matcher
TIMEOUT_SECONDS = 10


class Agent:
    """The defaults are those of Claude Code's hooks, which most agents follow."""

    runtime = ""
    title = ""
    programs: Sequence[str] = ()
    events: Mapping[str, str] = {}  # those that we hook, as the agent spells them
    frequent_events: Sequence[str] = ()  # which, like BEFORE_TOOL, come too often to capture at

    note_bytes = 9500  # past 10,000 an agent would cut it, and not where we would
    keeps_note_on_resume = True
    keeps_note = True  # else it is asked for again whenever it is needed
    note_in_instructions = False  # of the MCP server, for want of a hook that can add context
    compaction_sign = b""  # in the transcript, where no event tells of a compaction

    session_variables: Sequence[str] = ()  # name its session, to the commands and servers it runs
    shell_variables: Sequence[str] = ()  # only show that a command is run by it
    session_meta = ""  # the key of a tool call's `_meta` that names its session
    names_its_calls = True  # by those or a stamp, so that a hook can take a lease for its session
    one_session_a_process = False

    editors: Sequence[str] = ()  # its tools that change files
    heeds_stop = True  # and goes on, given a reason

    plugin_folder = ""  # in a marketplace; empty if the agent takes no plugin of ours
    has_memory = False  # of its own, which ours can replace

    def folder(self) -> str:
        """Where it keeps its user-level files."""
        raise NotImplementedError

    def has_been_used(self) -> bool:
        return os.path.isdir(self.folder())

    def wire_hooks(self, wiring: Wiring, project: str | None) -> None:
        """At user level, or for one project."""
        raise NotImplementedError

    def wire_mcp(self, wiring: Wiring) -> None:
        raise NotImplementedError

    def wire_plugin(self, wiring: Wiring, marketplace: str) -> None:
        """Write a marketplace with our plugin."""
        raise NotImplementedError

    def wire_plugin_settings(self, wiring: Wiring, marketplace: str) -> None:
        """Install that plugin, and allow its tools."""
        raise NotImplementedError

    def wire_memory(self, wiring: Wiring) -> None:
        """Turn its own memory off."""

    def find_memory(self, finds: Finds) -> None:
        """Say where its own memory is, to be imported."""

    def recorded_directories(self) -> Iterable[str]:
        """Where its own files say that it has worked, before any of them has been captured."""
        return ()

    def memory_overrides(self, wiring: Wiring, directories: Sequence[str]) -> Iterable[str]:
        """What turns its own memory on again, over the settings of `wire_memory`."""
        return ()

    def is_behind(self, runtime: str, payload: Payload) -> bool:
        """Whether it is this agent that is running a hook installed for `runtime`."""
        return False

    def server_session(self) -> str | None:
        """Its session, if it has started this MCP server, whichever agent that was set up for."""
        return None

    def is_subagent(self, payload: Payload) -> bool:
        """Whether the payload names a sub-agent in place of its session."""
        return False

    def is_attended(self, payload: Payload) -> bool:
        """Whether a person, and no script, is known to be reading its answers."""
        return False

    def matcher(self, others: str) -> str:
        """For the event before a tool call: these tools, those that edit, and ours."""
        return "|".join([others, f"^({'|'.join(self.editors)})$", OWN_TOOLS])

    def hold(self, event: str, payload: Payload) -> None:
        """Keep it waiting in this hook, if it would otherwise go on before we are ready."""

    def role(self, event: str) -> str | None:
        return next((r for name, r in self.events.items() if name.lower() == event.lower()), None)

    def directory(self, payload: Payload) -> object:
        return payload.get("cwd") or os.environ.get("CLAUDE_PROJECT_DIR")

    def unrecorded_directory(self, payload: Payload) -> object:
        """The session's directory, if its transcript will not say."""
        return None

    def transcript(self, payload: Payload) -> object:
        return payload.get("transcript_path") or payload.get("transcriptPath")

    def reply(self, event: str, context: str) -> object:
        """What to print, if anything. `context` is empty when we have nothing to add."""
        output = {"hookEventName": event, "additionalContext": context}
        return {"hookSpecificOutput": output} if context else None


def folder_at(variable: str, under_home: str) -> str:
    """The folder that a variable names, else its usual place."""
    return os.path.abspath(os.path.expanduser(os.environ.get(variable) or f"~/{under_home}"))


def first(value: object) -> object:
    return value[0] if isinstance(value, list) and value else None
