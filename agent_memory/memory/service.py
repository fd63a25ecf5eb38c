"""The rules of memory, for the tool, the command line and the viewer alike."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

from agent_memory.core.errors import UserError
from agent_memory.memory import rekey, tables
from agent_memory.memory.folders import MemoryFolders
from agent_memory.memory.markdown import front_matter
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
    """What a write says of a memory, beside its text."""

    type: Type | None = None  # else that of its front matter, else as it was
    links: Sequence[Link] = ()  # to add; a memory may be named by its path
    unlinks: Sequence[Link] = ()


class MemoryContent(NamedTuple):
    memory: Memory
    text: str
    links: tuple[Link, ...]
    standing: LinkStatus


_NO_FACTS = Metadata()


class Memories:
    """As one caller may see and change them. Wherever a path is taken, so is an id.

    `expected` is the version that a change was based on. If there is a later one, it is refused.
    """

    def __init__(self, store: StoreContext, caller: Caller) -> None:
        self.store = store
        self.caller = caller
        self.db = store.knowledge
        self._places = MemoryFolders(store, caller)

    def read(self, path: str) -> MemoryContent:
        with self.db.reading() as sql:
            memory = self.find(path)
            latest = tables.latest(sql, memory)
            return MemoryContent(
                memory, latest.text, latest.links, self.standings([memory])[memory.id]
            )

    def lookup(self, path: str, deleted: bool = False) -> Memory | None:
        with self.db.reading() as sql:
            if path.startswith(f"{ID_PREFIX}_"):
                found = tables.select(sql, "id = ?", storable(path))
            else:
                where = "project = ? AND name = ? ORDER BY deleted, at DESC"
                found = tables.select(sql, where, *self._places.locate(sql, path))
            return next((m for m in self.visible(found) if deleted or not m.deleted), None)

    def find(self, path: str, deleted: bool = False) -> Memory:
        if memory := self.lookup(path, deleted):
            return memory
        is_folder = path.startswith(ROOT) and self.under(path)
        problem = "is a folder. Name a memory in it" if is_folder else "does not exist"
        raise UserError(f"{path[:200]} {problem}.", "not_found")

    def under(self, folder: str = ROOT, deleted: bool = False) -> list[Memory]:
        with self.db.reading() as sql:
            if (parts := segments(folder)) in ([], ["projects"]):
                where = "deleted = ?" + " AND project != ''" * len(parts)
                found = tables.select(sql, where, int(deleted))
            else:
                found = tables.inside(sql, *self._places.locate(sql, folder), deleted)
            return sorted(self.visible(found), key=lambda memory: memory.path)

    def history(self, path: str) -> list[Version]:
        """Oldest first. A deleted memory still has one."""
        with self.db.reading() as sql:
            return tables.versions(sql, self.find(path, deleted=True).id)

    def version(self, path: str, number: int) -> Version:
        versions = self.history(path)
        if not 1 <= number <= len(versions):
            raise UserError(f"{path} has versions 1 to {len(versions)}.", "not_found")
        return versions[number - 1]

    def targets(self, reading: MemoryContent, relation: Relation) -> list[str]:
        """Its links of one kind, as refs or paths."""
        targets = [link.target for link in reading.links if link.relation == relation]
        return targets if relation == "cites" else [m.path for m in map(self.lookup, targets) if m]

    def standings(self, memories: Sequence[Memory]) -> dict[str, LinkStatus]:
        with self.db.reading() as sql:
            found = tables.standings(sql, [memory.id for memory in memories])
            return {id: each.without(self._places.hidden) for id, each in found.items()}

    def visible(self, memories: Sequence[Memory]) -> list[Memory]:
        return [memory for memory in memories if memory.project not in self._places.hidden]

    def create(
        self,
        path: str,
        text: str,
        facts: Metadata = _NO_FACTS,
        expected: int | None = 0,
        origin: str | None = None,
        action: str = "create",
    ) -> Memory:
        """A new memory. Given its version as `expected`, or None for any, it replaces one."""
        if not text.strip().strip("\ufeff\0"):
            raise UserError("The text is empty, so nothing was saved. `delete` removes a memory.")
        with self.db.writing() as sql:
            if memory := self.lookup(path):
                self.check(memory, expected)
                return self._save(sql, memory, "replace", text, facts)
            project, name = self._vacant(sql, path)
            # What was deleted here carries on, so that its history stays in one place, unless what
            # others said of it would then be said of the new text, or it is a teammate's.
            former, owner = self.lookup(path, deleted=True), self.caller.member
            if former and (former.owner != owner or tables.is_linked_to(sql, former.id)):
                former = None
            id, version = (former.id, former.version) if former else (new_id(ID_PREFIX), 0)
            blank = Memory(id, project, name, version, "note", "", False, True, origin, "", "", 0)
            blank = blank._replace(owner=owner, conflict=bool(former and former.conflict))
            return self._save(sql, blank, action, text, facts)

    def edit(
        self,
        path: str,
        change: Callable[[str], str],
        facts: Metadata = _NO_FACTS,
        expected: int | None = None,
        action: str = "edit",
    ) -> Memory:
        """`change` is given the text as it is now, and no other writer comes between."""
        with self.db.writing() as sql:
            self.check(memory := self.find(path), expected)
            return self._save(sql, memory, action, change(tables.latest(sql, memory).text), facts)

    def delete(self, path: str, expected: int | None = None) -> list[Memory]:
        """A memory or a folder. Their versions stay until they are forgotten."""
        with self.db.writing() as sql:
            for memory in (doomed := self.one_or_all(path)):
                self.check(memory, expected)
                self._mark(sql, memory._replace(deleted=True, pinned=False), "delete")
            return doomed

    def rename(self, old: str, new: str) -> list[Memory]:
        """A memory or a folder. It never overwrites."""
        with self.db.writing() as sql:
            moving, moved = self.one_or_all(old), []
            depth = len(moving[0].parts if self.lookup(old) else segments(old))
            for memory in moving:
                self.check(memory)
                path = "/".join([ROOT, *segments(new), *memory.parts[depth:]])
                project, name = self._vacant(sql, path)
                if project != memory.project:
                    memory = self._taken_out(sql, memory)
                moved.append(self._mark(sql, memory._replace(project=project, name=name), "rename"))
            return moved

    def pin(self, path: str, pinned: bool = True, expected: int | None = None) -> Memory:
        if not self.caller.is_person:
            raise UserError("Only the person pins or unpins, from a terminal.", "forbidden")
        with self.db.writing() as sql:
            self.check(memory := self.find(path), expected)
            if pinned and memory.provenance:
                raise UserError(
                    f"{memory.path} comes {memory.provenance}, and others can change it, so it"
                    " cannot be pinned. Copy what you want into a memory of your own.",
                    "forbidden",
                )
            if memory.pinned == pinned:
                return memory
            return self._mark(sql, memory._replace(pinned=pinned), "pin" if pinned else "unpin")

    def restore(self, path: str, version: int | None = None) -> Memory:
        """As a new version. By default it undoes the deletion, or the last change of text."""
        with self.db.writing() as sql:
            self.check(memory := self.find(path, deleted=True))
            versions = tables.versions(sql, memory.id)
            earlier = [v for v in versions if memory.deleted or v.text != versions[-1].text]
            if not (version or earlier):
                raise UserError(f"{memory.path} has no earlier text.", "not_found")
            if memory.deleted:
                self._vacant(sql, memory.path)
            old = self.version(path, version) if version else earlier[-1]
            living = tables.by_ids(sql, [link.target for link in old.links])
            links = [link for link in old.links if link.target in living or parse_ref(link.target)]
            facts = Metadata(old.type, links, versions[-1].links)
            return self._save(sql, memory, "restore", old.text, facts)

    def cleaned(self, text: str) -> str:
        """The text as it would be stored."""
        text = storable(text).removeprefix("\ufeff").replace("\r\n", "\n").replace("\0", "")
        if (size := len(text.encode())) > MAX_BYTES:
            raise UserError(
                f"A memory holds at most {MAX_BYTES:,} bytes, and this would have {size:,}."
                " Shorten it, or split it into several memories, one for each topic.",
                "too_large",
            )
        return self._redactor.redact(text)

    @cached_property
    def _redactor(self) -> Redactor:
        return redactor_for(self.store, self.caller)

    def _vacant(self, sql: Sql, path: str) -> tuple[str, str]:
        return self._places.claim(sql, path, self._redactor)

    def _taken_out(self, sql: Sql, memory: Memory) -> Memory:
        """Of its project. If it was shared, other machines learn only that it has gone."""
        if memory.owner != self.caller.member:
            raise UserError(
                f"{memory.path} is {memory.owner}'s, so it stays in its project. Copy what you"
                " want into a memory of your own.",
                "forbidden",
            )
        is_shared = self.caller.member or change_log.has_copy(sql, memory.id)
        return rekey.with_a_new_id(sql, memory, self.caller.member) if is_shared else memory

    def one_or_all(self, path: str) -> list[Memory]:
        if path.startswith(f"{ID_PREFIX}_") or self.lookup(path):
            return [self.find(path)]
        if segments(path) in ([], ["projects"]):
            raise UserError(f"{path} itself stays. Name something in it.", "bad_path")
        return self.under(path) or [self.find(path)]

    def check(self, memory: Memory, expected: int | None = None) -> None:
        """That the caller may change it."""
        self._places.check_write(memory.project)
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

    def _save(self, sql: Sql, memory: Memory, action: str, text: str, facts: Metadata) -> Memory:
        text, before = self.cleaned(text), None if memory.deleted else tables.latest(sql, memory)
        stated = front_matter(text)[0].get("type")
        is_restated = not before or stated != front_matter(before.text)[0].get("type")
        type = facts.type or next((t for t in TYPES if is_restated and t == stated), memory.type)
        links = self._linked(sql, memory, before.links if before else (), facts)
        if before and (before.text, before.type, before.links) == (text, type, links):
            return memory
        return self._add_version(
            sql, memory._replace(type=type, deleted=False), action, text, links
        )

    def _mark(self, sql: Sql, memory: Memory, action: str) -> Memory:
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
        by, stamp = self.caller, stamp or new_id(STAMP_PREFIX)
        facts = (action, memory.path, memory.type, links, by.agent, by.session, sql.now())
        return tables.append(sql, memory, Version(0, *facts, text, by.member, stamp))

    def _linked(
        self, sql: Sql, memory: Memory, links: Sequence[Link], facts: Metadata
    ) -> tuple[Link, ...]:
        if len(facts.links) > MAX_LINKS:
            raise UserError(f"One call adds at most {MAX_LINKS} links.", "too_large")
        dropped = {self._by_id(link) for link in facts.unlinks}
        added = [self._checked(sql, memory, link) for link in facts.links]
        return tuple(dict.fromkeys([*(link for link in links if link not in dropped), *added]))

    def _by_id(self, link: Link) -> Link:
        is_path = link.target.startswith("/")
        return link._replace(target=self.find(link.target, deleted=True).id) if is_path else link

    def _checked(self, sql: Sql, memory: Memory, link: Link) -> Link:
        if link.relation == "cites":
            if not parse_ref(ref := link.target.strip().lower()):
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
