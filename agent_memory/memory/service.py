"""The rules for reading and changing the memories of one store."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import count
from pathlib import PurePosixPath
from typing import NamedTuple

from agent_memory.core.errors import UserError
from agent_memory.memory import tables
from agent_memory.memory.folders import MemoryFolders
from agent_memory.memory.markdown import front_matter, normalize_text
from agent_memory.memory.model import (
    ID_PREFIX,
    MAX_BYTES,
    ROOT,
    STAMP_PREFIX,
    TYPES,
    Link,
    LinkStatus,
    Memory,
    Relation,
    Type,
    Version,
)
from agent_memory.memory.paths import segments
from agent_memory.store import change_log
from agent_memory.store.caller import Caller
from agent_memory.store.context import StoreContext
from agent_memory.store.ids import new_id
from agent_memory.store.knowledge import Sql
from agent_memory.store.redactor import redactor_for
from pipeline.redaction import Redactor
from pipeline.refs import parse_ref
from pipeline.text import storable

MAX_LINKS = 50


class Metadata(NamedTuple):
    """The type and the links that a write sets, beside the text."""

    type: Type | None = None  # None takes the front matter's, or else keeps the type
    links: Sequence[Link] = ()  # to add; a memory may be named by its path
    unlinks: Sequence[Link] = ()


class MemoryContent(NamedTuple):
    """A memory with its current text, its links, and the links to it."""

    memory: Memory
    text: str
    links: tuple[Link, ...]
    link_status: LinkStatus


_NO_METADATA = Metadata()

# Stores a memory under a new id, and returns it.
Rekey = Callable[[Sql, Memory], Memory]


def require_text(text: str) -> None:
    """Raise if a text is blank."""
    if not text.strip().strip("\ufeff\0").strip():
        raise UserError("The text is empty, so nothing was saved. `delete` removes a memory.")


class Memories:
    """One store's memories, as one caller may see and change them.

    Every method that takes a path also takes an id. `expected` is the version that a change was
    based on: if there is a later one, the change is refused.
    """

    def __init__(self, store: StoreContext, caller: Caller) -> None:
        self.store = store
        self.caller = caller
        self.db = store.knowledge
        self._folders = MemoryFolders(store, caller)

    def read(self, path: str) -> MemoryContent:
        """Return a memory with its text and links."""
        with self.db.reading() as sql:
            memory = self.find(path)
            latest = tables.latest(sql, memory)
            status = self.link_statuses([memory])[memory.id]
            return MemoryContent(memory, latest.text, latest.links, status)

    def lookup(self, path: str, deleted: bool = False) -> Memory | None:
        """Return the memory at a path, or None. With `deleted`, a deleted one counts too."""
        with self.db.reading() as sql:
            if path.startswith(f"{ID_PREFIX}_"):
                found = tables.select(sql, "id = ?", storable(path))
            else:
                where = "project = ? AND name = ? ORDER BY deleted, at DESC"
                found = tables.select(sql, where, *self._folders.locate(sql, path))
            return next((m for m in self.visible(found) if deleted or not m.deleted), None)

    def find(self, path: str, deleted: bool = False) -> Memory:
        """Return the memory at a path, or raise `not_found`."""
        if memory := self.lookup(path, deleted):
            return memory
        is_folder = path.startswith(ROOT) and self.under(path)
        problem = "is a folder. Name a memory in it" if is_folder else "does not exist"
        raise UserError(f"{path[:200]} {problem}.", "not_found")

    def under(self, folder: str = ROOT, deleted: bool = False) -> list[Memory]:
        """Return a folder's memories in order of path, or with `deleted` its deleted ones."""
        with self.db.reading() as sql:
            parts = segments(folder)
            if not parts:
                found = tables.select(sql, "deleted = ?", int(deleted))
            elif parts == ["projects"]:
                found = tables.select(sql, "deleted = ? AND project != ''", int(deleted))
            else:
                project, name = self._folders.locate(sql, folder)
                found = tables.in_folder(sql, project, name, deleted)
            return sorted(self.visible(found), key=lambda memory: memory.path)

    def in_conflict(self) -> list[Memory]:
        """Return the memories, deleted or not, that another machine's text waits beside."""
        with self.db.reading() as sql:
            return self.visible(tables.select(sql, "conflict = 1 ORDER BY project, name"))

    def history(self, path: str) -> list[Version]:
        """Return a memory's versions, oldest first. A deleted memory still has them."""
        with self.db.reading() as sql:
            return tables.versions(sql, self.find(path, deleted=True).id)

    def version(self, path: str, number: int) -> Version:
        """Return one version of a memory. The first is number 1."""
        versions = self.history(path)
        if not 1 <= number <= len(versions):
            raise UserError(f"{path} has versions 1 to {len(versions)}.", "not_found")
        return versions[number - 1]

    def targets(self, content: MemoryContent, relation: Relation) -> list[str]:
        """Return the refs or paths that a memory's links of one relation point at."""
        targets = [link.target for link in content.links if link.relation == relation]
        return targets if relation == "cites" else [m.path for m in map(self.lookup, targets) if m]

    def link_statuses(self, memories: Sequence[Memory]) -> dict[str, LinkStatus]:
        """Return, by id, the visible memories that link to each of these."""
        with self.db.reading() as sql:
            found = tables.link_statuses(sql, [memory.id for memory in memories])
            return {id: each.without(self._folders.hidden) for id, each in found.items()}

    def visible(self, memories: Sequence[Memory]) -> list[Memory]:
        """Return those of these memories that the caller may see."""
        return [memory for memory in memories if memory.project not in self._folders.hidden]

    def create(
        self,
        path: str,
        text: str,
        metadata: Metadata = _NO_METADATA,
        expected: int | None = 0,
        origin: str | None = None,
        action: str = "create",
    ) -> Memory:
        """Create a memory, or replace one if `expected` is its version or None."""
        require_text(text)
        with self.db.writing() as sql:
            if memory := self.lookup(path):
                self.check(memory, expected)
                return self._save(sql, memory, "replace", text, metadata)
            project, name = self._claim_path(sql, path)
            blank = Memory(
                id=new_id(ID_PREFIX),
                project=project,
                name=name,
                deleted=True,  # so far it has no text
                origin=origin,
                owner=self.caller.member,
            )
            # A deleted memory at this path is continued, so that its history stays in one place.
            # The exceptions are a teammate's, and one whose links would then apply to the new text.
            former = self.lookup(path, deleted=True)
            if former and former.owner == blank.owner and not tables.is_linked_to(sql, former.id):
                blank = blank._replace(
                    id=former.id, version=former.version, conflict=former.conflict
                )
            return self._save(sql, blank, action, text, metadata)

    def edit(
        self,
        path: str,
        change: Callable[[str], str],
        metadata: Metadata = _NO_METADATA,
        expected: int | None = None,
        action: str = "edit",
    ) -> Memory:
        """Save what `change` returns for the current text. No other write comes between."""
        with self.db.writing() as sql:
            memory = self.find(path)
            self.check(memory, expected)
            return self._save(
                sql, memory, action, change(tables.latest(sql, memory).text), metadata
            )

    def delete(self, path: str, expected: int | None = None) -> list[Memory]:
        """Delete a memory or a folder. Versions stay until they are forgotten."""
        with self.db.writing() as sql:
            deleting = self.find_all(path)
            for memory in deleting:
                self.check(memory, expected)
                self._record_action(sql, memory._replace(deleted=True, pinned=False), "delete")
            return deleting

    def rename(self, old: str, new: str, rekey: Rekey | None = None) -> list[Memory]:
        """Move a memory or a folder, and never overwrite another.

        `rekey` is required to take a memory that has copies elsewhere out of its project.
        """
        with self.db.writing() as sql:
            moving = self.find_all(old)
            moved = []
            depth = len(moving[0].parts if self.lookup(old) else segments(old))
            for memory in moving:
                self.check(memory)
                path = "/".join([ROOT, *segments(new), *memory.parts[depth:]])
                project, name = self._claim_path(sql, path)
                if project != memory.project:
                    memory = self._leave_project(sql, memory, rekey)
                moved.append(
                    self._record_action(sql, memory._replace(project=project, name=name), "rename")
                )
            return moved

    def pin(self, path: str, pinned: bool = True, expected: int | None = None) -> Memory:
        """Pin or unpin a memory. Only the person may, and only their own can be pinned."""
        if not self.caller.is_person:
            raise UserError("Only the person pins or unpins, from a terminal.", "forbidden")
        with self.db.writing() as sql:
            memory = self.find(path)
            self.check(memory, expected)
            if pinned and memory.provenance:
                raise UserError(
                    f"{memory.path} comes {memory.provenance}, and others can change it, so it"
                    " cannot be pinned. Copy what you want into a memory of your own.",
                    "forbidden",
                )
            if memory.pinned == pinned:
                return memory
            return self._record_action(
                sql, memory._replace(pinned=pinned), "pin" if pinned else "unpin"
            )

    def restore(self, path: str, version: int | None = None, expected: int | None = None) -> Memory:
        """Save an earlier version as a new one.

        By default this undoes the deletion, or else the last change of text. A deleted memory whose
        path has been taken gets another name.
        """
        with self.db.writing() as sql:
            memory = self.find(path, deleted=True)
            self.check(memory, expected)
            versions = tables.versions(sql, memory.id)
            earlier = [v for v in versions if memory.deleted or v.text != versions[-1].text]
            if not (version or earlier):
                raise UserError(f"{memory.path} has no earlier text.", "not_found")
            if memory.deleted:
                memory = memory._replace(name=self.name_if_taken(memory) or memory.name)
                self._claim_path(sql, memory.path)
            old = self.version(path, version) if version else earlier[-1]
            living = tables.by_ids(sql, [link.target for link in old.links])
            links = [link for link in old.links if link.target in living or parse_ref(link.target)]
            metadata = Metadata(old.type, links, versions[-1].links)
            return self._save(sql, memory, "restore", old.text, metadata)

    def name_if_taken(self, memory: Memory) -> str | None:
        """Return a free name for a deleted memory whose path another has taken, or else None."""
        if not memory.deleted:
            return None
        with self.db.reading() as sql:
            if not tables.blocking_memory(sql, memory.project, memory.name):
                return None
            old = PurePosixPath(memory.name)
            is_folder_taken = any(tables.by_name(sql, memory.project, str(p)) for p in old.parents)
            old = PurePosixPath(old.name) if is_folder_taken else old
            names = (str(old.with_stem(f"{old.stem}-{number}")) for number in count(2))
            return next(n for n in names if not tables.blocking_memory(sql, memory.project, n))

    def sanitize(self, text: str) -> str:
        """Return a text as it would be stored: normalized and redacted."""
        text = normalize_text(storable(text)).replace("\0", "")
        size = len(text.encode())
        if size > MAX_BYTES:
            raise UserError(
                f"A memory holds at most {MAX_BYTES:,} bytes, and this would have {size:,}."
                " Shorten it, or split it into several memories, one for each topic.",
                "too_large",
            )
        return self._redactor.redact(text)

    @cached_property
    def _redactor(self) -> Redactor:
        return redactor_for(self.store, self.caller)

    def _claim_path(self, sql: Sql, path: str) -> tuple[str, str]:
        return self._folders.claim(sql, path, self._redactor)

    def _leave_project(self, sql: Sql, memory: Memory, rekey: Rekey | None) -> Memory:
        """Return the memory to store in another project.

        One with copies elsewhere gets a new id, so that other machines learn only that it has gone.
        """
        if memory.owner != self.caller.member:
            raise UserError(
                f"{memory.path} is {memory.owner}'s, so it stays in its project. Copy what you"
                " want into a memory of your own.",
                "forbidden",
            )
        if not (self.caller.member or change_log.is_replicated(sql, memory.id)):
            return memory
        if rekey is None:
            raise ValueError("a memory with copies elsewhere needs `rekey` to leave its project")
        return rekey(sql, memory)

    def find_all(self, path: str) -> list[Memory]:
        """Return the memory at a path, or all the memories in the folder there."""
        if path.startswith(f"{ID_PREFIX}_") or self.lookup(path):
            return [self.find(path)]
        if segments(path) in ([], ["projects"]):
            raise UserError(f"{path} itself stays. Name something in it.", "bad_path")
        return self.under(path) or [self.find(path)]

    def check(self, memory: Memory, expected: int | None = None) -> None:
        """Raise unless the caller may change a memory, and `expected` is None or current."""
        self._folders.check_write(memory.project)
        if memory.pinned and not self.caller.is_person:
            raise UserError(
                f"{memory.path} is pinned, so only the person changes it. Tell them what you would"
                " change, or write it in another memory.",
                "pinned",
            )
        if expected not in (None, memory.version):
            writer = memory.author or memory.agent or "the person"
            raise UserError(
                f"{memory.path} has a version {memory.version}, by {writer},"
                " that this change has not seen. Nothing was changed. View it, then try again.",
                "version_conflict",
                version=memory.version,
            )

    def _save(self, sql: Sql, memory: Memory, action: str, text: str, metadata: Metadata) -> Memory:
        """Add a version, unless the text, the type and the links are all unchanged."""
        text = self.sanitize(text)
        before = None if memory.deleted else tables.latest(sql, memory)
        stated = front_matter(text)[0].get("type")
        is_restated = not before or stated != front_matter(before.text)[0].get("type")
        type = metadata.type or next((t for t in TYPES if is_restated and t == stated), memory.type)
        links = self._updated_links(sql, memory, before.links if before else (), metadata)
        if before and (before.text, before.type, before.links) == (text, type, links):
            return memory
        return self._add_version(
            sql, memory._replace(type=type, deleted=False), action, text, links
        )

    def _record_action(self, sql: Sql, memory: Memory, action: str) -> Memory:
        """Add a version that keeps the text and the links."""
        latest = tables.latest(sql, memory)
        stamp = latest.stamp if action in ("pin", "unpin") else None  # a pin is one machine's
        return self._add_version(sql, memory, action, latest.text, latest.links, stamp)

    def _add_version(
        self,
        sql: Sql,
        memory: Memory,
        action: str,
        text: str,
        links: tuple[Link, ...],
        stamp: str | None = None,
    ) -> Memory:
        version = Version(
            version=0,
            action=action,
            path=memory.path,
            type=memory.type,
            links=links,
            agent=self.caller.agent,
            session=self.caller.session,
            at=sql.now(),
            text=text,
            author=self.caller.member,
            stamp=stamp or new_id(STAMP_PREFIX),
        )
        return tables.append(sql, memory, version)

    def _updated_links(
        self, sql: Sql, memory: Memory, links: Sequence[Link], metadata: Metadata
    ) -> tuple[Link, ...]:
        if len(metadata.links) > MAX_LINKS:
            raise UserError(f"One call adds at most {MAX_LINKS} links.", "too_large")
        dropped = {self._with_target_id(link) for link in metadata.unlinks}
        added = [self._validate_link(sql, memory, link) for link in metadata.links]
        return tuple(dict.fromkeys([*(link for link in links if link not in dropped), *added]))

    def _with_target_id(self, link: Link) -> Link:
        is_path = link.target.startswith("/")
        return link._replace(target=self.find(link.target, deleted=True).id) if is_path else link

    def _validate_link(self, sql: Sql, memory: Memory, link: Link) -> Link:
        """Check a new link, and return it with a ref or an id as its target."""
        if link.relation == "cites":
            ref = link.target.strip().lower()
            if not parse_ref(ref):
                raise UserError(f"`cites` takes turns' refs, as `search` gives: not {ref[:40]!r}.")
            return Link("cites", ref)
        other = self.find(link.target)
        if other.id == memory.id:
            raise UserError(f"`{link.relation}` names another memory, not the one being written.")
        if link.relation == "supersedes":
            self.check(other)
            if tables.supersedes(sql, other.id, memory.id):
                raise UserError(f"{other.path} already supersedes {memory.path}.", "cycle")
        return Link(link.relation, other.id)
