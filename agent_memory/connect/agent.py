"""The base class of every agent's module, and the roles of hook events.

Every hook imports this package, so none of it may import anything slow, even `typing`.
"""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence
    from typing import Any

    from agent_memory.connect.wiring import MemoryLocations, Wiring

    Payload = Mapping[str, Any]

NAME = "agent-memory"  # of the MCP server, the plugin, and our entry wherever one is named

# The roles that an agent's event can have. Every role keeps or ends the session's leases, and every
# role but the three for tool calls triggers capture.
START = "start"  # give the start note
PROMPT = "prompt"  # give the start note, unless the model still has it
COMPACTED = "compacted"  # record that the model has lost the start note
BEFORE_TOOL = "before tool"  # record who calls a tool of ours, count an edit, or give context
IDENTIFY_CALL = "identify call"  # like BEFORE_TOOL, for an event that cannot add context
AFTER_COMMAND = "after command"  # if a shell command failed, tell of an earlier session's fix
STOP = "stop"  # remind the agent to record its work, if that is due
END = "end"  # let the session's leases expire
CAPTURE = "capture"  # only trigger capture

OWN_TOOLS = ".*agent.memory.*"  # a hook matcher for our MCP tools
TIMEOUT_SECONDS = 10


class Agent:
    """How to connect one agent, and how to understand its hooks.

    Each agent's module subclasses this. The defaults are those of Claude Code's hooks, which most
    agents follow.
    """

    runtime = ""  # its name in commands and session ids
    title = ""  # its name for people
    programs: Sequence[str] = ()  # the names of its executables
    events: Mapping[
        str, str
    ] = {}  # the role of each event that we hook, by the agent's name for it
    frequent_events: Sequence[str] = ()  # other events that come too often to trigger capture

    # The start note.
    note_bytes = 9500  # past 10,000 an agent would cut it, and not where we would
    keeps_note = True  # if not, the agent asks for the note again whenever it is needed
    keeps_note_on_resume = True
    note_in_instructions = False  # the MCP server's instructions carry it, since no hook can
    compaction_marker = b""  # shows a compaction in the transcript, if no event reports one
    records_compaction = True  # its transcript shows when the model lost the earlier turns

    # How to tell which of its sessions is calling.
    session_variables: Sequence[str] = ()  # give the session id to the commands and servers it runs
    shell_variables: Sequence[str] = ()  # show only that this agent is running a command
    session_meta = ""  # the key in a tool call's `_meta` that holds the session id
    # Whether a tool call can be traced to its session, so that a hook may take a lease for it.
    identifies_its_calls = True
    one_session_per_process = False

    shell = ""  # the name of its tool that runs commands
    editors: Sequence[str] = ()  # the names of its tools that change files
    continues_on_stop = True  # it goes on working if the stop hook gives it a reason

    plugin_folder = ""  # our plugin's folder in a marketplace; empty if it takes no plugin of ours
    has_memory = False  # it has a built-in memory, which ours can replace

    def folder(self) -> str:
        """Return the folder of the agent's user-level files."""
        raise NotImplementedError

    def has_been_used(self) -> bool:
        """Return whether the agent has left files on this machine."""
        return os.path.isdir(self.folder())

    def wire_hooks(self, wiring: Wiring, project: str | None) -> None:
        """Declare our hooks, in one project's files or else in the user's."""
        raise NotImplementedError

    def wire_mcp(self, wiring: Wiring) -> None:
        """Declare our MCP server, and allow its tools."""
        raise NotImplementedError

    def wire_plugin(self, wiring: Wiring, marketplace: str) -> None:
        """Declare the files of a marketplace that holds our plugin."""
        raise NotImplementedError

    def wire_plugin_settings(self, wiring: Wiring, marketplace: str) -> None:
        """Declare how to install that plugin, and allow its tools."""
        raise NotImplementedError

    def wire_memory(self, wiring: Wiring) -> None:
        """Declare the settings that turn the agent's built-in memory off."""

    def find_memory(self, locations: MemoryLocations) -> None:
        """Declare where the agent's built-in memory is, so that it can be imported."""

    def recorded_directories(self) -> Iterable[str]:
        """Return the directories that the agent's own files say it has worked in."""
        return ()

    def memory_overrides(self, wiring: Wiring, directories: Sequence[str]) -> Iterable[str]:
        """Describe each setting that turns the built-in memory on again despite `wire_memory`."""
        return ()

    def is_running_hook_of(self, runtime: str, payload: Payload) -> bool:
        """Return whether this agent is the one running a hook that was installed for `runtime`."""
        return False

    def server_session(self) -> str | None:
        """Return the session id if this agent started our MCP server, even from another's setup."""
        return None

    def is_subagent(self, payload: Payload) -> bool:
        """Return whether the payload names a sub-agent in place of its session."""
        return False

    def is_attended(self, payload: Payload) -> bool:
        """Return whether a person, and not a script, is known to be reading the answers."""
        return False

    def matcher(self, others: str) -> str:
        """Return a hook matcher for the agent's editors, our own tools, and these others."""
        return "|".join([others, f"^({'|'.join(self.editors)})$", OWN_TOOLS])

    def role(self, event: str) -> str | None:
        """Return the role of an event, ignoring case, or None if we do not hook it."""
        roles = (role for name, role in self.events.items() if name.lower() == event.lower())
        return next(roles, None)

    def directory(self, payload: Payload) -> object:
        """Return the session's working directory. The caller checks that it is a string."""
        return payload.get("cwd") or os.environ.get("CLAUDE_PROJECT_DIR")

    def unrecorded_directory(self, payload: Payload) -> object:
        """Return the session's directory, if the transcript will not record it."""
        return None

    def transcript(self, payload: Payload) -> object:
        """Return the path of the session's transcript. The caller checks that it is a string."""
        return payload.get("transcript_path") or payload.get("transcriptPath")

    def failure(self, payload: Payload) -> object:
        """Return a command's output if it failed. The caller checks that it is a string."""
        return None if payload.get("is_interrupt") else payload.get("error")

    def reply(self, event: str, context: str) -> object:
        """Return the JSON value to print, or None. `context` is empty if we have nothing to add."""
        output = {"hookEventName": event, "additionalContext": context}
        return {"hookSpecificOutput": output} if context else None


def configured_folder(variable: str, under_home: str) -> str:
    """Return the folder that an environment variable names, or else one in the home folder."""
    return os.path.abspath(os.path.expanduser(os.environ.get(variable) or f"~/{under_home}"))


def field_of(value: object, name: str) -> object:
    """Return a field of a value that is a JSON object, or else None."""
    return value.get(name) if isinstance(value, dict) else None


def first_item(value: object) -> object:
    """Return the first item of a value that is a non-empty list, or else None."""
    return value[0] if isinstance(value, list) and value else None
