"""The server's operations for tracing lines and commits. A member's machine does the comparing."""

from collections.abc import Callable, Iterable
from typing import Annotated

from msgspec import Meta, Struct

from agent_memory.blame.records import StoreRecords
from agent_memory.blame.writers import MANY_WRITES
from agent_memory.recall.file_edits import NO_LIMIT
from agent_memory.recall.writes import Write
from agent_memory.team.protocol import SCOPES, Json
from agent_memory.team.server.calls import MemberRequest, Operation
from agent_memory.team.server.search import MAX_TEXT_CHARS, FilePlace, Names, ShortText, sanitize
from pipeline.records import as_json, parse
from sinks.copies import session_to_json


class RecordsRequest(Struct, kw_only=True):
    """A request for records of some projects. Each operation reads the fields that it needs."""

    projects: Names
    at: Annotated[int, Meta(ge=0, le=NO_LIMIT)] = NO_LIMIT
    places: Annotated[list[FilePlace], Meta(max_length=100)] = []
    limit: Annotated[int, Meta(ge=1, le=MANY_WRITES)] = MANY_WRITES
    name: ShortText = ""
    refs: Names = []


def _operation(read: Callable[[StoreRecords, RecordsRequest], Iterable[object]]) -> Operation:
    """Return an operation that lists what `read` finds in both of the member's spaces."""

    def run(call: MemberRequest) -> Json:
        request = parse(call.request, RecordsRequest)
        request.projects = [sanitize(project) or "" for project in request.projects]
        found: list[object] = []
        for scope in SCOPES:
            with call.store(scope, set(request.projects)) as store:
                found += read(StoreRecords(store), request)
        return {"found": as_json(found)}

    return run


def _writes(records: StoreRecords, request: RecordsRequest) -> list[Write]:
    places = {(sanitize(each.project), sanitize(each.path) or "") for each in request.places}
    return _newest_that_fit(records.writes_to(places, request.at, request.limit))


def _recent_edits(records: StoreRecords, request: RecordsRequest) -> list[Write]:
    name = sanitize(request.name) or ""
    return _newest_that_fit(records.recent_edits(request.projects, request.at, name))


def _recent_shell_writes(records: StoreRecords, request: RecordsRequest) -> list[Write]:
    return _newest_that_fit(records.recent_shell_writes(request.projects, request.at))


def _explain(records: StoreRecords, request: RecordsRequest) -> list[Json]:
    return [
        {"ref": ref, "session": session_to_json(each.session), "explanation": each.explanation}
        for ref, each in records.explain(request.refs).items()
    ]


def _newest_that_fit(writes: list[Write]) -> list[Write]:
    kept = []
    room = MAX_TEXT_CHARS
    for write in sorted(writes, key=lambda write: -write.at):
        if room > 0:
            kept.append(write)
        room -= len(write.old) + len(write.new)
    return kept


OPERATIONS: dict[str, Operation] = {
    "writes": _operation(_writes),
    "recent_edits": _operation(_recent_edits),
    "recent_shell_writes": _operation(_recent_shell_writes),
    "recent_commits": _operation(lambda records, it: records.recent_commits(it.projects, it.at)),
    "delegations": _operation(lambda records, it: records.delegations_at(it.projects, it.at)),
    "explain": _operation(_explain),
}
