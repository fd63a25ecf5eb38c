"""Plans the removal of a target from this store, and carries the plan out."""

from dataclasses import dataclass, field

from agent_memory.archive import subjects
from agent_memory.archive.forget import knowledge_marks, pending_removals, scrub
from agent_memory.archive.forget.stored_marks import save_stored_marks
from agent_memory.archive.forget.target import Target
from agent_memory.core.home import Home
from agent_memory.memory.archive import edited_in
from agent_memory.store.context import StoreContext
from agent_memory.store.projects import hidden_projects, projects_of
from sinks.sqlite.history import connection_of
from sinks.sqlite.removal import forget
from sinks.sqlite.removal.removal_log import RemovalLog, RemovalRecord
from sinks.sqlite.removal.wrong_clock import boot_and_uptime


@dataclass(frozen=True)
class DeletePlan:
    """What a removal takes and what it leaves, as the user is shown it."""

    history: forget.Plan
    titles: dict[int, str]  # by session
    knowledge: dict[str, str]  # a line that describes each memory, task and anchor, by its id
    edited: list[str]  # the paths of memories that were only edited there, and stay
    backups: list[str] = field(default_factory=list)  # backups and exports that hold some of it
    still_shared: str | None = None  # why the team server's copy has not gone yet

    @property
    def turns(self) -> int:
        return sum(self.history.turns.values())


def plan_removal(store: StoreContext, target: Target) -> tuple[DeletePlan, RemovalRecord]:
    """Return what would go now: a plan to show, and a record for the removal log."""
    now = store.clock()
    boot, uptime = boot_and_uptime()
    with store.knowledge.reading() as sql:
        knowledge = subjects.plan_delete(sql, target.knowledge)
        sealed = hidden_projects(sql, store.hidden)
        edited = [
            path
            for id, path in edited_in(sql, target.knowledge).items()
            if id not in knowledge and not sealed & projects_of(sql, [id])
        ]
        memories = knowledge_marks.memories_to_forget(sql, knowledge, now)
        conflicts = knowledge_marks.conflicts_to_forget(sql, target.knowledge)
    with store.reading() as history:
        db = connection_of(history)
        rules = target.rules + knowledge_marks.calls_that_wrote(db, memories)
        rules = forget.with_linked(db, rules)
        turns = forget.plan(db, rules)
        rules_by_key = forget.rules_by_key(db, rules, turns)
        titles = {session.id: history.title(session) for session in turns.sessions}
    record = RemovalRecord(
        rules=rules,
        later=rules_by_key,
        knowledge=list(knowledge),
        conflicts=conflicts,
        memories=[memory.mark for memory in memories],
        at=now,
        boot=boot,
        uptime=uptime,
    )
    return DeletePlan(history=turns, titles=titles, knowledge=knowledge, edited=edited), record


def execute_removal(home: Home, record: RemovalRecord) -> None:
    """Log a removal, apply it to both databases, and clear its text from their files.

    The caller holds the removal lock. Once the record is logged, any command finishes the rest.
    """
    removal_log = RemovalLog(home.folder)
    save_stored_marks(home)
    removal_log.append(record)
    removal_log.note_scrub_due()  # even if nothing is stored: a migration's backup may hold it
    pending_removals.apply_removals(home)
    scrub.scrub_if_due(home)
