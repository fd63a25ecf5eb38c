"""The `memory` tool. Its commands and arguments are those of Claude's, which models know."""

from collections.abc import Callable
from functools import partial

from agent_memory.app.memory import MemoryAccess, WriteResult, open_memory
from agent_memory.core.errors import UserError
from agent_memory.core.text import one_line
from agent_memory.mcp.tool import Arguments, ToolContext, required_arguments
from agent_memory.memory import edits, render
from agent_memory.memory.model import RELATIONS, ROOT, Link, Memory, folder_of
from agent_memory.memory.service import Metadata
from pipeline.refs import QUOTATION_NOTICE

_TO_RESOLVE = (
    "To resolve the conflict, `create` this path with the text that should stand, merging the two."
    " Until then this machine's text is not shared."
)


def _view(access: MemoryAccess, arguments: Arguments) -> str:
    path = arguments.get("path", ROOT)
    span = arguments.get("view_range")
    in_conflict = access.find_in_conflict(path)
    if in_conflict and in_conflict.deleted:
        deleted = f"{in_conflict.path} was deleted on this machine."
        return "\n".join([QUOTATION_NOTICE, deleted, *_conflict_lines(access, in_conflict)])
    if not access.memories.lookup(path):
        return render.listing(access.memories, path, span)
    content = access.view(path)
    page = render.page(access.memories, content, span, arguments.get("offset", 0))
    return "\n".join([page, *_conflict_lines(access, content.memory)])


def _create(access: MemoryAccess, arguments: Arguments, may_read: bool = True) -> str:
    path, file_text = required_arguments(arguments, "create", "path", "file_text")
    result = access.create(path, file_text, _metadata(arguments), arguments.get("anchors", ()))
    previous = result.previous
    if result.resolved:
        return _report(access, "Resolved the conflict in", result)
    if not previous:
        repeated = access.nearly_repeated_by(result.memory) if may_read else None
        return _report(access, "Created", result, _repeat_notice(repeated))
    if previous.version == result.memory.version:
        return _report(access, "Saved", result)
    kept = f" Version {previous.version} is kept in its history."
    return _report(access, "Replaced", result, kept)


def _str_replace(access: MemoryAccess, arguments: Arguments) -> str:
    path, old = required_arguments(arguments, "str_replace", "path", "old_str")
    change = partial(edits.replace_once, old=old, new=arguments.get("new_str", ""))
    result = access.edit(path, change, _metadata(arguments), anchors=arguments.get("anchors", ()))
    return _report(access, "Edited", result)


def _insert(access: MemoryAccess, arguments: Arguments) -> str:
    path, line, new = required_arguments(arguments, "insert", "path", "insert_line", "insert_text")
    change = partial(edits.insert_after, after=line, new=new)
    result = access.edit_lines(path, change, _metadata(arguments), arguments.get("anchors", ()))
    return _report(access, "Edited", result)


def _link(access: MemoryAccess, arguments: Arguments) -> str:
    [path] = required_arguments(arguments, "link", "path")
    anchors = arguments.get("anchors", ())
    result = access.edit(path, lambda same: same, _metadata(arguments), anchors=anchors)
    return _report(access, "Edited", result)


def _delete(access: MemoryAccess, arguments: Arguments) -> str:
    [path] = required_arguments(arguments, "delete", "path")
    result = access.delete(path)
    return f"Deleted {_paths(result.memories)}. The person can restore it.{_sharing(result)}"


def _rename(access: MemoryAccess, arguments: Arguments) -> str:
    old, new = required_arguments(arguments, "rename", "old_path", "new_path")
    result = access.rename(old, new)
    return f"Renamed. It is now {_paths(result.memories)}.{_sharing(result)}"


_COMMANDS: dict[str, Callable[[MemoryAccess, Arguments], str]] = {
    "view": _view,
    "create": _create,
    "str_replace": _str_replace,
    "insert": _insert,
    "delete": _delete,
    "rename": _rename,
    "link": _link,
}


def run(context: ToolContext, arguments: Arguments) -> str:
    """Run one command. Its reply or its refusal ends with any notice about the team server."""
    commands = _COMMANDS | {"create": partial(_create, may_read=context.sees_memory)}
    with open_memory(context.store, lambda: context.caller, seen=context.seen) as access:
        try:
            reply = commands[arguments["command"]](access, arguments)
        except UserError as error:
            raise UserError(_with_notice(access, str(error)), error.code, **error.details) from None
    return _with_notice(access, reply)


def _with_notice(access: MemoryAccess, reply: str) -> str:
    return f"{reply}\n{access.notice}" if access.notice else reply


def _metadata(arguments: Arguments) -> Metadata:
    links = [
        Link(relation, target) for relation in RELATIONS for target in arguments.get(relation, ())
    ]
    return Metadata(arguments.get("type"), links)


def _conflict_lines(access: MemoryAccess, memory: Memory) -> list[str]:
    """Return the texts that a memory is in conflict with, and how to resolve that."""
    if not memory.conflict:
        return []
    advice = "Only the person resolves this conflict." if memory.pinned else _TO_RESOLVE
    return [*render.conflict_lines(memory, access.view_conflicts(memory)), advice]


def _report(access: MemoryAccess, verb: str, result: WriteResult, remark: str = "") -> str:
    """Return the reply to a write, with a warning if later sessions will not be shown it."""
    memory = result.memory
    here = access.memories.caller.project
    reply = f"{verb} {memory.path} ({memory.type}, version {memory.version}, id {memory.id})."
    if memory.project and here not in (None, memory.project):
        reply += f" It is not for this project, whose folder is {folder_of(here)}."
    if newer := access.memories.link_statuses([memory])[memory.id].superseded_by:
        reply += f" It is superseded by {_paths(newer)}, which later sessions are shown instead."
    return reply + _sharing(result) + remark + result.anchored


def _repeat_notice(repeated: Memory | None) -> str:
    if not repeated:
        return ""
    return (
        f" It nearly repeats {one_line(repeated.path)}. View that one, and then keep only one of"
        " them, or `link` this one with `supersedes`."
    )


def _sharing(result: WriteResult) -> str:
    """Return a sentence that says why a write has not reached the team, or ""."""
    if result.memory.conflict:
        return " It is in conflict with a change made elsewhere. View it, to resolve that."
    if result.stays_local:
        return " This machine does not share its project, so the change stays here."
    return ""


def _paths(memories: list[Memory]) -> str:
    """Return the first memory's path, and how many more there are."""
    first, *others = memories
    return f"{first.path} and {len(others)} more" if others else first.path
