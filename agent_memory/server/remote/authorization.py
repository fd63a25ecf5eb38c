"""Decides which MCP tools and commands a remote client's OAuth scopes allow, and runs them."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from agent_memory.accounts.oauth_clients import Client, Clients
from agent_memory.accounts.oauth_scopes import (
    READ_HISTORY,
    READ_MEMORY,
    READ_WORK,
    WRITE_HISTORY,
    WRITE_MEMORY,
    WRITE_WORK,
    require,
)
from agent_memory.app.remote_projects import find_session_project
from agent_memory.core.errors import UserError
from agent_memory.mcp.definitions import MEMORY, WORK
from agent_memory.mcp.tool import Arguments, Tool, ToolContext
from agent_memory.memory.model import PROJECTS
from agent_memory.server.remote.save_conversation import SAVE_CONVERSATION
from agent_memory.server.remote.search_tools import SearchTools
from agent_memory.store.caller import Caller
from agent_memory.store.context import StoreContext
from agent_memory.store.privacy import REMOTE_CLIENT
from agent_memory.team.server.store_pool import StorePool
from agent_memory.work.actions import ACTIONS


@dataclass(frozen=True)
class _CommandTool:
    """A tool with several commands. A command that is not listed here both reads and writes."""

    tool: Tool
    argument: str  # the one that names the command
    read: str  # the OAuth scope for reading
    write: str  # the OAuth scope for writing
    only_reading: list[str]
    only_writing: list[str]  # neither their replies nor their refusals show stored text
    project_in: Callable[[Arguments], object]

    @property
    def commands(self) -> list[str]:
        return list(self.tool.parameters[self.argument]["enum"])

    def scopes_needed(self, command: object) -> set[str]:
        if command in self.only_reading:
            return {self.read}
        return {self.write} if command in self.only_writing else {self.read, self.write}

    def narrow_to(self, oauth_scopes: Collection[str]) -> Tool | None:
        """Return the tool with only the commands that some scopes allow, or None if none is."""
        parameter = self.tool.parameters[self.argument]
        commands = [
            each for each in self.commands if self.scopes_needed(each).issubset(oauth_scopes)
        ]
        parameters = self.tool.parameters | {self.argument: parameter | {"enum": commands}}
        narrowed = replace(
            self.tool, parameters=parameters, read_only=self.write not in oauth_scopes
        )
        return narrowed if commands else None


def _for_remote(tool: Tool, hint: str) -> Tool:
    """Return a tool without `anchors`, whose refusals would describe the code on this machine."""
    parameters = {name: each for name, each in tool.parameters.items() if name != "anchors"}
    return replace(tool, description=f"{tool.description} {hint}", parameters=parameters)


def _folder_in(arguments: Arguments) -> str:
    """Return the name of the project folder in a memory command's path."""
    path: str = arguments.get("new_path") or arguments.get("path", "")
    return path.removeprefix(f"{PROJECTS}/").partition("/")[0]


COMMAND_TOOLS = {
    "memory": _CommandTool(
        tool=_for_remote(MEMORY, "A project's name will do for its key."),
        argument="command",
        read=READ_MEMORY,
        write=WRITE_MEMORY,
        only_reading=["view"],
        only_writing=["create"],
        project_in=_folder_in,
    ),
    "work": _CommandTool(
        tool=_for_remote(WORK, "Give create_task a project."),
        argument="action",
        read=READ_WORK,
        write=WRITE_WORK,
        only_reading=[name for name, action in ACTIONS.items() if action.reads_only],
        only_writing=["create_task"],
        project_in=lambda arguments: arguments.get("project"),
    ),
}


class Toolbox:
    """The tools of a client that the server's owner approved, for one request."""

    def __init__(
        self,
        client: Client,
        oauth_scopes: Collection[str],
        search_tools: SearchTools,
        clients: Clients,
        save_tool: Tool = SAVE_CONVERSATION,
    ) -> None:
        self._client = client
        self._clients = clients
        self._oauth_scopes = oauth_scopes
        self._caller = Caller(client.agent, connection=f"{client.agent}:{client.id}")
        # Any one of the OAuth scopes beside a tool is enough for it.
        self._simple_tools = [
            (search_tools.search, [READ_HISTORY, READ_MEMORY]),
            (search_tools.fetch, [READ_HISTORY, READ_MEMORY]),
            (search_tools.replay, [READ_HISTORY]),
            (save_tool, [WRITE_HISTORY]),
        ]

    def granted(self) -> list[Tool]:
        """Return the tools to list, each with only the commands that the client may use."""
        simple = [
            tool
            for tool, oauth_scopes in self._simple_tools
            if set(oauth_scopes).intersection(self._oauth_scopes)
        ]
        narrowed = [each.narrow_to(self._oauth_scopes) for each in COMMAND_TOOLS.values()]
        return simple + [tool for tool in narrowed if tool]

    def call(self, name: str, given: Arguments, store_pool: StorePool) -> str:
        """Run a tool and return its reply. Raises MissingScopesError if it is not allowed."""
        tool, arguments = self._authorize(name, given)
        with store_pool.of(None, REMOTE_CLIENT) as store:
            return self._run(tool, arguments, store)

    def _run(self, tool: Tool, arguments: Arguments, store: StoreContext) -> str:
        """Run an authorized tool in one store, and record the memory versions that it read."""
        project = None
        seen = {}
        if command_tool := COMMAND_TOOLS.get(tool.name):
            seen = self._clients.read_versions(self._client.id)
            if named := command_tool.project_in(arguments):
                to_write = arguments.get(command_tool.argument) not in command_tool.only_reading
                project = self._find_project(named, store, to_write)
        caller = self._caller._replace(project=project)
        context = ToolContext(store, caller, dict(seen), READ_MEMORY in self._oauth_scopes)
        try:
            reply = tool.run(context, arguments)
        except UserError as error:
            raise self._sanitize_error(error) from None
        if newly_seen := dict(context.seen.items() - seen.items()):
            self._clients.record_read_versions(self._client.id, newly_seen)
        return reply

    def _sanitize_error(self, error: UserError) -> UserError:
        """Return an error without its list of projects, unless the client may read tasks."""
        if error.details.get("field") == "project" and READ_WORK not in self._oauth_scopes:
            return UserError("Name one `project`.")
        return error

    def _authorize(self, name: str, given: Arguments) -> tuple[Tool, Arguments]:
        """Return a call's tool and validated arguments, if the client's OAuth scopes allow it."""
        if command_tool := COMMAND_TOOLS.get(name):
            arguments = command_tool.tool.validate(given)
            command = arguments.get(command_tool.argument)
            if command not in command_tool.commands:
                # A model's mistake is no reason to ask the person for more access.
                commands = ", ".join(command_tool.commands)
                raise UserError(f"`{command_tool.argument}` is one of: {commands}.")
            require(self._oauth_scopes, *command_tool.scopes_needed(command))
            return command_tool.tool, arguments
        for tool, oauth_scopes in self._simple_tools:
            if tool.name == name:
                if set(oauth_scopes).isdisjoint(self._oauth_scopes):
                    require(self._oauth_scopes, oauth_scopes[0])
                return tool, tool.validate(given)
        names = ", ".join(tool.name for tool in self.granted())
        raise UserError(f"No such tool. There are: {names}.")

    def _find_project(self, name: object, store: StoreContext, to_write: bool) -> str | None:
        """Return the project that a call names, or None to let the tool look the name up."""
        return find_session_project(store, name, to_write)
