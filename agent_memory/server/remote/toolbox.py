"""Which tools and commands a client's scopes give it."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from agent_memory.errors import UserError
from agent_memory.knowledge.caller import Caller
from agent_memory.mcp.memory import MEMORY
from agent_memory.mcp.tool import Arguments, Desk, Tool
from agent_memory.recall.library import Library
from agent_memory.recall.seals import all_sealed
from agent_memory.server.oauth.clients import Client, Clients
from agent_memory.server.oauth.scopes import (
    READ_HISTORY,
    READ_MEMORY,
    WRITE_HISTORY,
    WRITE_MEMORY,
    require,
)
from agent_memory.server.remote.saving import SAVE_CONVERSATION
from agent_memory.server.remote.sources import Sources


@dataclass(frozen=True)
class _Subject:
    """A tool with commands. Any that is not named here both reads and writes."""

    tool: Tool
    argument: str  # that names the command
    read: str
    write: str
    only_reading: Collection[str]
    only_writing: Collection[str]  # neither their replies nor their refusals tell what is stored

    def needs(self, command: str) -> set[str]:
        if command in self.only_reading:
            return {self.read}
        return {self.write} if command in self.only_writing else {self.read, self.write}

    def within(self, scopes: Collection[str]) -> Tool | None:
        parameter = self.tool.parameters[self.argument]
        commands = [each for each in parameter["enum"] if self.needs(each).issubset(scopes)]
        parameters = self.tool.parameters | {self.argument: parameter | {"enum": commands}}
        narrowed = replace(self.tool, parameters=parameters, read_only=self.write not in scopes)
        return narrowed if commands else None


SUBJECTS = {
    "memory": _Subject(MEMORY, "command", READ_MEMORY, WRITE_MEMORY, ["view"], ["create"]),
}


class Toolbox:
    def __init__(self, client: Client, scopes: Collection[str], url: str) -> None:
        self._client = client
        self._scopes = scopes
        sources = Sources(scopes, url)
        # Any one of a tool's scopes gives it.
        self._tools = [
            (sources.search, [READ_HISTORY, READ_MEMORY]),
            (sources.fetch, [READ_HISTORY, READ_MEMORY]),
            (sources.replay, [READ_HISTORY]),
            (SAVE_CONVERSATION, [WRITE_HISTORY]),
        ]

    def granted(self) -> list[Tool]:
        whole = [tool for tool, scopes in self._tools if set(scopes).intersection(self._scopes)]
        return [*whole, *filter(None, (each.within(self._scopes) for each in SUBJECTS.values()))]

    def call(self, name: str, given: Arguments, library: Library) -> str:
        tool, arguments = self._allowed(name, given)
        client, clients = self._client, Clients(library.knowledge)
        library.hidden = all_sealed(library.config)
        seen = clients.readings(client.id) if name in SUBJECTS else {}
        desk = Desk(library, Caller(client.agent, f"{client.agent}:{client.id}"), dict(seen))
        reply = tool.run(desk, arguments)
        if newly_seen := dict(desk.seen.items() - seen.items()):
            clients.note_readings(client.id, newly_seen)
        return reply

    def _allowed(self, name: str, given: Arguments) -> tuple[Tool, Arguments]:
        if subject := SUBJECTS.get(name):
            arguments = subject.tool.checked(given)
            require(self._scopes, *subject.needs(arguments[subject.argument]))
            return subject.tool, arguments
        for tool, scopes in self._tools:
            if tool.name == name:
                if set(scopes).isdisjoint(self._scopes):
                    require(self._scopes, scopes[0])
                return tool, tool.checked(given)
        names = ", ".join(tool.name for tool in self.granted())
        raise UserError(f"No such tool. There are: {names}.")
