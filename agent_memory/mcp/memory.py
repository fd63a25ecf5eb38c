"""The `memory` tool. Its commands and arguments are those of Claude's, which models know."""

from collections.abc import Callable
from functools import partial
from typing import Any

from agent_memory.code.attachments import attaching
from agent_memory.mcp.tool import Arguments, Tool, ToolContext, needed, text, texts
from agent_memory.memory import edits
from agent_memory.memory.model import RELATIONS, ROOT, TYPES, Link, Memory, folder_of
from agent_memory.memory.render import listing, other_side, page
from agent_memory.memory.service import Memories, Metadata
from agent_memory.team.client.knowledge import conflicts
from agent_memory.team.client.refresh import KnowledgeRefresh, is_kept_back
from pipeline.refs import QUOTATION_NOTICE

_TO_RESOLVE = (
    "To resolve the conflict, `create` this path with the text that should stand, merging the two."
    " Until then this machine's text is not shared."
)


class _Commands:
    def __init__(self, context: ToolContext, arguments: Arguments, fresh: KnowledgeRefresh) -> None:
        self._fresh = fresh
        self._memories = Memories(context.store, context.caller)
        self._caller = context.caller
        self._seen = context.seen
        self._arguments = arguments
        self._attaching = partial(
            attaching, context.store, context.caller, arguments.get("anchors", ())
        )

    def view(self) -> str:
        path, span = self._arguments.get("path", ROOT), self._arguments.get("view_range")
        disputed = self._disputed(path)
        if disputed and disputed.deleted:
            said = f"{disputed.path} was deleted on this machine."
            return "\n".join([QUOTATION_NOTICE, said, *self._other_side(disputed)])
        if not self._memories.lookup(path):
            return listing(self._memories, path, span)
        reading = self._memories.read(path)
        self._seen[reading.memory.id] = reading.memory.version
        shown = page(self._memories, reading, span, self._arguments.get("offset", 0))
        return "\n".join([shown, *self._other_side(reading.memory)])

    def create(self) -> str:
        path, file_text = self._need("path", "file_text")
        old = self._memories.lookup(path)
        # Nobody's words are replaced by a writer who has not read them.
        is_own = old and self._is_sole_author(old)
        expected = self._seen.get(old.id, old.version if is_own else 0) if old else 0
        write = partial(self._memories.create, path, file_text, self._facts())
        with self._attaching() as attach, self._memories.db.writing():
            if (disputed := self._disputed(path)) and self._has_seen_both(disputed):
                self._memories.check(disputed, expected if old else None)
                memory = conflicts.merge(self._memories, disputed.id, partial(write, None))
            else:
                memory = write(expected)
            anchored = attach(memory.id)
        self._seen[memory.id] = memory.version
        if disputed and not memory.conflict:
            return self._said("Resolved the conflict in", memory) + anchored
        if not old or old.version == memory.version:
            return self._said("Saved" if old else "Created", memory) + anchored
        kept = f" Version {old.version} is kept in its history."
        return self._said("Replaced", memory) + kept + anchored

    def str_replace(self) -> str:
        path, old = self._need("path", "old_str")
        new = self._arguments.get("new_str", "")
        return self._edit(path, partial(edits.replaced, old=old, new=new))

    def insert(self) -> str:
        path, line, new = self._need("path", "insert_line", "insert_text")
        return self._edit(path, partial(edits.inserted, after=line, new=new), self._last_seen(path))

    def link(self) -> str:
        return self._edit(self._need("path")[0], str)

    def delete(self) -> str:
        [path] = self._need("path")
        gone = self._memories.delete(path, self._last_seen(path))
        return f"Deleted {_named(gone)}. The person can restore it.{self._sharing(gone[0])}"

    def rename(self) -> str:
        old, new = self._need("old_path", "new_path")
        moved = self._memories.rename(old, new)
        for memory in moved:
            self._follow(memory, memory.version - 1)
        return f"Renamed. It is now {_named(moved)}.{self._sharing(moved[0])}"

    def _edit(self, path: str, change: Callable[[str], str], expected: int | None = None) -> str:
        with self._attaching() as attach, self._memories.db.writing():
            before = self._memories.find(path).version
            memory = self._memories.edit(path, change, self._facts(), expected)
            anchored = attach(memory.id)
        self._follow(memory, before)
        return self._said("Edited", memory) + anchored

    def _disputed(self, path: str) -> Memory | None:
        memory = self._memories.lookup(path, deleted=True)
        return memory if memory and memory.conflict else None

    def _other_side(self, memory: Memory) -> list[str]:
        for theirs in conflicts.other_side(self._memories, memory):
            self._seen[theirs.version.stamp] = 1
        advice = "Only the person resolves this conflict." if memory.pinned else _TO_RESOLVE
        return [*other_side(self._memories, memory), advice] if memory.conflict else []

    def _has_seen_both(self, memory: Memory) -> bool:
        waiting = conflicts.other_side(self._memories, memory)
        return all(theirs.version.stamp in self._seen for theirs in waiting)

    def _sharing(self, memory: Memory) -> str:
        """Sends a write, and says if it has not got through."""
        self._fresh.send()
        if self._disputed(memory.id):
            return " It is in conflict with a change made elsewhere. View it, to resolve that."
        is_local = is_kept_back(self._memories.store, memory)
        return " This machine does not share its project, so the change stays here." * is_local

    def _follow(self, memory: Memory, before: int) -> None:
        """The caller knows its own change, but not one that came before it."""
        if self._seen.get(memory.id) == before:
            self._seen[memory.id] = memory.version

    def _is_sole_author(self, memory: Memory) -> bool:
        """Sessions whose names are not known cannot be told apart."""
        sessions = {version.session for version in self._memories.history(memory.id)}
        return bool(self._caller.session) and sessions == {self._caller.session}

    def _last_seen(self, path: str) -> int | None:
        memory = self._memories.lookup(path)
        return self._seen.get(memory.id) if memory else None

    def _said(self, verb: str, memory: Memory) -> str:
        said = f"{verb} {memory.path} ({memory.type}, version {memory.version}, id {memory.id})."
        if memory.project and self._caller.project not in (None, memory.project):
            said += (
                f" It is not for this project, whose folder is {folder_of(self._caller.project)}."
            )
        if newer := self._memories.standings([memory])[memory.id].superseded_by:
            said += f" It is superseded by {_named(newer)}, which later sessions are shown instead."
        return said + self._sharing(memory)

    def _facts(self) -> Metadata:
        links = [Link(r, target) for r in RELATIONS for target in self._arguments.get(r, ())]
        return Metadata(self._arguments.get("type"), links)

    def _need(self, *names: str) -> list[Any]:
        return needed(self._arguments, self._arguments["command"], *names)


def _named(memories: list[Memory]) -> str:
    return memories[0].path + f" and {len(memories) - 1} more" * (len(memories) > 1)


def _run(context: ToolContext, arguments: Arguments) -> str:
    fresh = KnowledgeRefresh(context.store)
    return fresh.answer(getattr(_Commands(context, arguments, fresh), arguments["command"]))


MEMORY = Tool(
    "memory",
    "Notes that all the user's agents share and later sessions are shown. /memories/ applies"
    " everywhere and /memories/projects/<key>/ to one project; view /memories for this one's key."
    " Save what a later session should know, one topic to a file, the gist in the first line."
    " `link` sets only type, links and anchors.",
    {
        "command": text()
        | {"enum": ["view", "create", "str_replace", "insert", "delete", "rename", "link"]},
        "path": text(),
        "view_range": {"type": "array", "items": {"type": "integer"}},
        "offset": {"type": "integer", "minimum": 0},
        "file_text": text(),
        "old_str": text(),
        "new_str": text(),
        "insert_line": {"type": "integer"},
        "insert_text": text(),
        "old_path": text(),
        "new_path": text(),
        "type": text() | {"enum": list(TYPES)},
        "cites": texts("Refs of turns"),
        "supersedes": texts("Paths of memories"),
        "supports": texts(),
        "contradicts": texts(),
        "anchors": texts("Code that it is about: names, path:line, routes or files"),
    },
    _run,
    required=("command",),
)
