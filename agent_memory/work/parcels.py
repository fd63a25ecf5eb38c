"""A task as it travels between a machine and a team server: whole, and with its fences."""

from collections.abc import Callable
from typing import NamedTuple

from agent_memory.knowledge.database import Sql
from agent_memory.knowledge.projects import record_project
from agent_memory.times import rfc3339
from agent_memory.work import records, store
from agent_memory.work.identity import word
from agent_memory.work.model import Data, Entry, Event, Task
from agent_memory.work.records import Whole
from sources.fields import objects_field, text_field


class Parcel(NamedTuple):
    whole: Whole
    ledger: list[Entry]

    @classmethod
    def load(cls, sql: Sql, task: Task) -> "Parcel":
        return cls(Whole.load(sql, task), store.entries(sql, "task = ?", task.id))

    @classmethod
    def parsed(cls, record: Data) -> "Parcel":
        whole = records.parsed(record)
        ledger = [
            Entry(
                owner=records.needed_text(each, "owner"),
                holder=text_field(each, "holder") or "",
                task=whole.task.id,
                version=records.number(each, "version"),
                at=records.needed_time(each, "at"),
            )
            for each in objects_field(record, "ledger")
        ]
        return cls(whole, ledger)

    def save(self, sql: Sql) -> None:
        record_project(sql, self.whole.task.project)
        self.whole.save(sql)
        sql.run("DELETE FROM task_ledger WHERE task = ?", self.whole.task.id)
        for entry in {entry[:2]: entry for entry in self.ledger}.values():
            store.add_entry(sql, entry)

    def adds_to(self, other: Whole) -> bool:
        """Whether it has a change that the other lacks, by whatever names either calls people."""
        return not set(map(moment, self.whole.events)) <= set(map(moment, other.events))

    def renamed(self, name: Callable[[str], str]) -> "Parcel":
        """With each identity changed, and every other name made one word. It changes its task."""

        def names(of: Data, identity: str, *others: str) -> Data:
            return {identity: name(of[identity])} | {k: of[k] and word(of[k]) for k in others}

        def event(each: Event) -> Event:
            details = dict(each.details)
            if "from" in details:
                details["from"] = details["from"] | names(details["from"], "owner", "session")
            if "changed" in details:
                details["changed"] = list(map(word, details["changed"]))
            said = names(each._asdict(), "identity", "action", "agent", *_PLACE)
            return each._replace(**said, details=details)

        task, needs, iterations, events = self.whole
        if task.owner:
            task.owner, task.holder = name(task.owner), word(task.holder or "")
        attempts = [
            it._replace(**names(it._asdict(), "owner", "step", *_PLACE)) for it in iterations
        ]
        ledger = [each._replace(**names(each._asdict(), "owner", "holder")) for each in self.ledger]
        return Parcel(Whole(task, needs, attempts, list(map(event, events))), ledger)


_PLACE = ("session", "branch", "commit")


def packed(sql: Sql, task: Task) -> Data:
    ledger = [
        {
            "owner": each.owner,
            "holder": each.holder,
            "version": each.version,
            "at": rfc3339(each.at),
        }
        for each in store.entries(sql, "task = ?", task.id)
    ]
    return records.record_of(sql, task) | {"ledger": ledger}


def moment(event: Event) -> tuple[int, int, str]:
    return event.at, event.version, event.action
