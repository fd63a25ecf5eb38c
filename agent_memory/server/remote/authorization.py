"""Which tools and commands a client's scopes give it."""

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
from agent_memory.core.errors import UserError
from agent_memory.mcp.memory import MEMORY
from agent_memory.mcp.tool import Arguments, Tool, ToolContext
from agent_memory.mcp.work import WORK
from agent_memory.memory.model import PROJECTS
from agent_memory.server.remote.save_conversation import SAVE_CONVERSATION
from agent_memory.server.remote.search_tools import SearchTools
from agent_memory.store.caller import Caller
from agent_memory.store.context import StoreContext
from agent_memory.store.privacy import REMOTE_CLIENT
from agent_memory.store.projects import known_projects, project_key, record_project
from agent_memory.team.server.store_pool import StorePool
from agent_memory.work.actions import ACTIONS
from pipeline.projects import project_name


@dataclass(frozen=True)
class _Subject:
    """A tool with commands. Any that is not named here both reads and writes."""

    tool: Tool
    argument: str  # that names the command
    read: str
    write: str
    only_reading: list[str]
    only_writing: list[str]  # neither their replies nor their refusals show stored text
    project_in: Callable[[Arguments], object]

    @property
    def commands(self) -> list[str]:
        return list(self.tool.parameters[self.argument]["enum"])

    def needs(self, command: object) -> set[str]:
        if command in self.only_reading:
            return {self.read}
        return {self.write} if command in self.only_writing else {self.read, self.write}

    def within(self, scopes: Collection[str]) -> Tool | None:
        parameter = self.tool.parameters[self.argument]
        commands = [each for each in self.commands if self.needs(each).issubset(scopes)]
        parameters = self.tool.parameters | {self.argument: parameter | {"enum": commands}}
        narrowed = replace(self.tool, parameters=parameters, read_only=self.write not in scopes)
        return narrowed if commands else None


def _for_remote(tool: Tool, hint: str) -> Tool:
    """Without anchors, whose refusals would describe the code on this machine."""
    parameters = {name: each for name, each in tool.parameters.items() if name != "anchors"}
    return replace(tool, description=f"{tool.description} {hint}", parameters=parameters)


def _folder_in(arguments: Arguments) -> str:
    path: str = arguments.get("new_path") or arguments.get("path", "")
    return path.removeprefix(f"{PROJECTS}/").partition("/")[0]


SUBJECTS = {
    "memory": _Subject(
        _for_remote(MEMORY, "A project's name will do for its key."),
        *("command", READ_MEMORY, WRITE_MEMORY),
        only_reading=["view"],
        only_writing=["create"],
        project_in=_folder_in,
    ),
    "work": _Subject(
        _for_remote(WORK, "Give create_task a project."),
        *("action", READ_WORK, WRITE_WORK),
        only_reading=[name for name, action in ACTIONS.items() if action.reads_only],
        only_writing=["create_task"],
        project_in=lambda arguments: arguments.get("project"),
    ),
}


class Toolbox:
    """Of a client that the server's owner approved."""

    def __init__(
        self,
        client: Client,
        scopes: Collection[str],
        sources: SearchTools,
        clients: Clients,
        saving: Tool = SAVE_CONVERSATION,
    ) -> None:
        self._client, self._clients = client, clients
        self._scopes = scopes
        self._caller = Caller(client.agent, connection=f"{client.agent}:{client.id}")
        # Any one of a tool's scopes gives it.
        self._tools = [
            (sources.search, [READ_HISTORY, READ_MEMORY]),
            (sources.fetch, [READ_HISTORY, READ_MEMORY]),
            (sources.replay, [READ_HISTORY]),
            (saving, [WRITE_HISTORY]),
        ]

    def granted(self) -> list[Tool]:
        whole = [tool for tool, scopes in self._tools if set(scopes).intersection(self._scopes)]
        return [*whole, *filter(None, (each.within(self._scopes) for each in SUBJECTS.values()))]

    def call(self, name: str, given: Arguments, store_pool: StorePool) -> str:
        tool, arguments = self._allowed(name, given)
        with store_pool.of(None, REMOTE_CLIENT) as store:
            return self._run(tool, arguments, store)

    def _run(self, tool: Tool, arguments: Arguments, store: StoreContext) -> str:
        project, seen = None, {}
        if subject := SUBJECTS.get(tool.name):
            seen = self._clients.readings(self._client.id)
            if named := subject.project_in(arguments):
                to_write = arguments.get(subject.argument) not in subject.only_reading
                project = self._project_named(named, store, to_write)
        caller = self._caller._replace(project=project)
        context = ToolContext(store, caller, dict(seen), READ_MEMORY in self._scopes)
        try:
            reply = tool.run(context, arguments)
        except UserError as error:
            raise self._fit_to_show(error) from None
        if newly_seen := dict(context.seen.items() - seen.items()):
            self._clients.note_readings(self._client.id, newly_seen)
        return reply

    def _fit_to_show(self, error: UserError) -> UserError:
        if error.details.get("field") == "project" and READ_WORK not in self._scopes:
            return UserError("Name one `project`.")  # without the list of them
        return error

    def _allowed(self, name: str, given: Arguments) -> tuple[Tool, Arguments]:
        if subject := SUBJECTS.get(name):
            arguments = subject.tool.checked(given)
            if (command := arguments.get(subject.argument)) not in subject.commands:
                # A model's slip is no reason to ask the person for more.
                raise UserError(f"`{subject.argument}` is one of: {', '.join(subject.commands)}.")
            require(self._scopes, *subject.needs(command))
            return subject.tool, arguments
        for tool, scopes in self._tools:
            if tool.name == name:
                if set(scopes).isdisjoint(self._scopes):
                    require(self._scopes, scopes[0])
                return tool, tool.checked(given)
        names = ", ".join(tool.name for tool in self.granted())
        raise UserError(f"No such tool. There are: {names}.")

    def _project_named(self, name: object, store: StoreContext, to_write: bool) -> str | None:
        """A remote client is in no directory, so a project that only sessions know goes by name."""
        with store.reading() as history:
            latest = {s.project: s.cwd for s in reversed(list(history.sessions())) if s.project}
        named = [each for each in latest if name in (each, project_name(each), project_key(each))]
        if len(named) != 1:
            return None
        [project] = named
        if to_write:
            with store.knowledge.writing() as sql:  # a seal may name it by its directory
                record_project(sql, project, known_projects(sql).get(project) or latest[project])
        return project
