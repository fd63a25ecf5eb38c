"""The memory use cases, which the command line, the MCP tool and the viewer all call.

`Memories` has the rules of one store. This module adds those that span more: the fetch from the
team server and the send to it, the protection against lost updates, resolving conflicts, and
writing a memory together with its anchors. The team's code is imported only where it is needed.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from agent_memory.app.team_sync import NoTeam, TeamSync, synced_with_team
from agent_memory.code.attachments import attach_to_code
from agent_memory.core.errors import UserError
from agent_memory.memory import waiting
from agent_memory.memory.model import Memory, Type
from agent_memory.memory.repeats import nearly_repeated
from agent_memory.memory.service import Memories, MemoryContent, Metadata, require_text
from agent_memory.memory.short_names import full_path, new_path
from agent_memory.memory.waiting import WaitingText
from agent_memory.store.caller import Caller
from agent_memory.store.context import StoreContext
from agent_memory.store.knowledge import Sql
from agent_memory.store.projects import matching_projects


class WriteResult(NamedTuple):
    """What a write changed, after it has been sent to the team server."""

    memories: list[Memory]  # several for a folder; `conflict` is as the send has left it
    stays_local: bool  # the server has the memory, but this machine does not share its project
    previous: Memory | None = None  # the memory that a `create` found at its path
    resolved: bool = False  # whether a `create` ended a conflict
    anchored: str = ""  # a sentence that names the code that the write attached

    @property
    def memory(self) -> Memory:
        """The memory that was changed, or the first of a folder's."""
        return self.memories[0]


class MemoryAccess:
    """One caller's use of memory, for one command, tool call or page. See `open_memory`.

    Plain reads use `memories`. Every write goes through a method here, which also sends it.
    """

    def __init__(self, memories: Memories, sync: TeamSync, seen: dict[str, int]) -> None:
        self.memories = memories
        self._store = memories.store
        self._sync = sync
        self._seen = seen

    @property
    def notice(self) -> str | None:
        """A sentence that says why the team's memories may be out of date here, if they may."""
        return self._sync.notice

    def view(self, path: str) -> MemoryContent:
        """Return a memory, and record that the caller has seen this version."""
        content = self.memories.read(path)
        self._seen[content.memory.id] = content.memory.version
        return content

    def view_conflicts(self, memory: Memory) -> list[WaitingText]:
        """Return the texts that a memory conflicts with, and record that the caller saw them."""
        others = self._waiting_beside(memory)
        for other in others:
            self._seen[other.version.stamp] = 1
        return others

    def find_in_conflict(self, path: str) -> Memory | None:
        """Return the memory at a path, deleted or not, if it is in conflict."""
        memory = self.memories.lookup(path, deleted=True)
        return memory if memory and memory.conflict else None

    def projects_matching(self, pattern: str) -> list[str]:
        """Return the visible projects with knowledge that match a name, remote or directory."""
        with self.memories.db.reading() as sql:
            return matching_projects(sql, self._store.projects_like(pattern), self._store.hidden)

    def pinned_bytes(self, project: str) -> int:
        """Return the size of the pinned memories that a project's start note would give."""
        projects = ("", project or self.memories.caller.project)
        pinned = [m for m in self.memories.under() if m.pinned and m.project in projects]
        return sum(len(self.memories.read(memory.id).text.encode()) for memory in pinned)

    def create(
        self, path: str, text: str, metadata: Metadata, anchors: Sequence[str] = ()
    ) -> WriteResult:
        """Create a memory for an agent, or replace one whose current text it has seen.

        If the memory is in conflict and the agent has seen every side, the text resolves that.
        """
        previous = self.memories.lookup(path)
        expected = self._replaceable_version(previous) if previous else 0
        with self._writing_with(anchors) as attach:
            in_conflict = self.find_in_conflict(path)
            if in_conflict and self._has_seen_other_sides(in_conflict):
                self.memories.check(in_conflict, expected if previous else None)
                memory = self._merge(in_conflict.id, path, text, metadata)
            else:
                memory = self.memories.create(path, text, metadata, expected)
            anchored = attach(memory.id)
        self._seen[memory.id] = memory.version
        resolved = bool(in_conflict) and not memory.conflict
        return self.send([memory])._replace(previous=previous, resolved=resolved, anchored=anchored)

    def nearly_repeated_by(self, memory: Memory) -> Memory | None:
        """Return the memory that says nearly the same as a new one, if there is one."""
        with self.memories.db.reading() as sql:
            return nearly_repeated(sql, memory, self.memories.caller.project)

    def write(self, path: str, text: str, metadata: Metadata, expected: int = 0) -> WriteResult:
        """Create a memory, or replace the one at its path if `expected` is its version."""
        return self.send([self.memories.create(path, text, metadata, expected)])

    def add(self, project: str, name: str, text: str, type: Type | None) -> WriteResult:
        """Create a memory in a project, or in "" for all. With no name, its text gives it one."""
        require_text(text)
        with self._store.reading() as history:
            directory = history.directories().get(project)  # by which a seal may cover it
        caller = self.memories.caller._replace(project=project, directory=directory)
        memories = Memories(self._store, caller)
        path = new_path(memories, text, name, is_global=not project)
        if taken := memories.lookup(path):
            raise UserError(f"{taken.name} already exists. Choose another name.", "exists")
        metadata = Metadata(type=None if type == "note" else type)  # front matter may give one
        return self.send([memories.create(path, text, metadata)])

    def edit(
        self,
        path: str,
        change: Callable[[str], str],
        metadata: Metadata,
        expected: int | None = None,
        anchors: Sequence[str] = (),
    ) -> WriteResult:
        """Change a memory's text, metadata and anchors in one transaction."""
        with self._writing_with(anchors) as attach:
            version_before = self.memories.find(path).version
            memory = self.memories.edit(path, change, metadata, expected)
            anchored = attach(memory.id)
        self._see_own_change(memory, version_before)
        return self.send([memory])._replace(anchored=anchored)

    def edit_lines(
        self, path: str, change: Callable[[str], str], metadata: Metadata, anchors: Sequence[str]
    ) -> WriteResult:
        """Make an edit that relies on line numbers, unless they have changed since a view."""
        return self.edit(path, change, metadata, self._seen_version(path), anchors)

    def save_revision(
        self, id: str, text: str, type: Type | None, base: int, seen: Collection[str]
    ) -> WriteResult:
        """Save the text and the type of a form that was filled in from version `base`.

        This restores a deleted memory, and resolves a conflict whose other sides were `seen`. A
        type that was left as it was gives way to one in the text's front matter.
        """
        require_text(text)
        with self.memories.db.writing():
            memory = self.memories.find(id, deleted=True)
            self.check_seen(memory, base, seen)
            metadata = Metadata(type=None if type == memory.type else type)
            if memory.deleted:
                memory = self.memories.restore(id)
            if memory.conflict:
                memory = self._merge(id, memory.path, text, metadata)
            else:
                memory = self.memories.edit(id, lambda _: text, metadata)
        return self.send([memory])

    def check_seen(self, memory: Memory, version: int, stamps: Collection[str]) -> None:
        """Raise unless `version` is current, and `stamps` has those of all conflicting texts."""
        self.memories.check(memory, version)
        if any(other.version.stamp not in stamps for other in self._waiting_beside(memory)):
            problem = "Another text has arrived for this memory. Read it, and then choose."
            raise UserError(problem, "version_conflict")

    def delete(self, path: str, expected: int | None = None) -> WriteResult:
        """Delete a memory or a folder. `expected` defaults to the version last viewed, if any."""
        if expected is None:
            expected = self._seen_version(path)
        return self.send(self.memories.delete(path, expected))

    def rename(self, old: str, new: str) -> WriteResult:
        """Move a memory or a folder."""
        moved = self.memories.rename(old, new, self._assign_new_id)
        for memory in moved:
            self._see_own_change(memory, memory.version - 1)
        return self.send(moved)

    def pin(self, path: str, pinned: bool, expected: int | None = None) -> WriteResult:
        """Pin or unpin a memory. A pin is never shared, so the result does not warn of that."""
        result = self.send([self.memories.pin(path, pinned, expected)])
        return result._replace(stays_local=False)

    def restore(
        self, path: str, version: int | None = None, expected: int | None = None
    ) -> WriteResult:
        """Bring back an earlier version of a memory."""
        return self.send([self.memories.restore(path, version, expected)])

    def keep_mine(self, memory: Memory) -> WriteResult:
        """Resolve a conflict with this machine's text."""
        from agent_memory.team.client.knowledge import conflicts

        return self.send([conflicts.keep_mine(self.memories, memory.id)])

    def take_theirs(self, memory: Memory) -> WriteResult:
        """Resolve a conflict with the team server's text."""
        from agent_memory.team.client.knowledge import conflicts

        return self.send([conflicts.take_theirs(self.memories, memory.id)])

    def merge(self, memory: Memory, text: str) -> WriteResult:
        """Resolve a conflict with a text that replaces both sides."""
        return self.send([self._merge(memory.id, memory.path, text, Metadata())])

    def send(self, changed: list[Memory]) -> WriteResult:
        """Send a write to the team server, and return what has become of it."""
        self._sync.send()
        in_conflict = {memory.id for memory in self.memories.in_conflict()}
        changed = [memory._replace(conflict=memory.id in in_conflict) for memory in changed]
        return WriteResult(changed, self.stays_local(changed[0]))

    def stays_local(self, memory: Memory) -> bool:
        """Return whether the team server has a memory, but changes made here are not sent."""
        if isinstance(self._sync, NoTeam):
            return False
        from agent_memory.team.client.refresh import stays_local

        return stays_local(self._store, memory)

    def _merge(self, id: str, path: str, text: str, metadata: Metadata) -> Memory:
        from agent_memory.team.client.knowledge import conflicts

        write = partial(self.memories.create, path, text, metadata, expected=None)
        return conflicts.merge(self.memories, id, write)

    def _assign_new_id(self, sql: Sql, memory: Memory) -> Memory:
        from agent_memory.team import rekey

        return rekey.assign_new_id(sql, memory, self.memories.caller.member)

    @contextmanager
    def _writing_with(self, anchors: Sequence[str]) -> Iterator[Callable[[str], str]]:
        """Begin one transaction for a memory and its anchors. Yield the function that attaches."""
        caller = self.memories.caller
        with attach_to_code(self._store, caller, anchors) as attach, self.memories.db.writing():
            yield attach

    def _replaceable_version(self, memory: Memory) -> int:
        """Return the version of a memory that the caller may replace, or 0 for none.

        This is the lost-update rule: nobody's words are replaced by a writer who has not read them.
        """
        if memory.id in self._seen:
            return self._seen[memory.id]
        # Sessions whose names are not known cannot be told apart.
        session = self.memories.caller.session
        writers = {version.session for version in self.memories.history(memory.id)}
        return memory.version if session and writers == {session} else 0

    def _seen_version(self, path: str) -> int | None:
        memory = self.memories.lookup(path)
        return self._seen.get(memory.id) if memory else None

    def _see_own_change(self, memory: Memory, version_before: int) -> None:
        """Count the caller's change as seen, unless it came after one that they have not seen."""
        if self._seen.get(memory.id) == version_before:
            self._seen[memory.id] = memory.version

    def _waiting_beside(self, memory: Memory) -> list[WaitingText]:
        if not memory.conflict:
            return []
        with self.memories.db.reading() as sql:
            return waiting.texts(sql, memory.id)

    def _has_seen_other_sides(self, memory: Memory) -> bool:
        return all(other.version.stamp in self._seen for other in self._waiting_beside(memory))


@contextmanager
def open_memory(
    store: StoreContext,
    find_caller: Callable[[], Caller],
    fetch: bool = True,
    seen: dict[str, int] | None = None,
) -> Iterator[MemoryAccess]:
    """Fetch the team's memories, and yield the caller's access to them.

    `find_caller` runs after the fetch, which may bring the caller's project. Pass `fetch=False`
    for a write that was decided on earlier, so that it does not pass for a reply to a newer change.

    `seen` is kept between an agent's calls. It holds the version that the agent last read of each
    memory, by id, and the stamp of each conflicting text that it has been shown.
    """
    with synced_with_team(store, fetch) as sync:
        yield MemoryAccess(Memories(store, find_caller()), sync, {} if seen is None else seen)


def is_stored(store: StoreContext, caller: Caller, name: str) -> bool:
    """Return whether a path, an id or a bare name is a memory's, without fetching."""
    memories = Memories(store, caller)
    return memories.lookup(full_path(memories, name)) is not None
