"""Fills an empty database from a damaged one's pages, for `repair` and `export`."""

import sqlite3

from agent_memory.archive.damage.knowledge_repair import rebuild_knowledge
from agent_memory.archive.damage.losses import DataLoss
from agent_memory.store.knowledge import SqliteSql
from agent_memory.store.migrations import MIGRATIONS as KNOWLEDGE_STEPS
from pipeline.clock import now
from sinks.sqlite.database import transaction
from sinks.sqlite.migrations import MIGRATIONS as HISTORY_STEPS
from sinks.sqlite.pages import Pages
from sinks.sqlite.rebuild import HistoryLosses, ReadAgain, rebuild_history
from sinks.sqlite.salvage import Salvage


def salvage_history(pages: Pages, db: sqlite3.Connection, read_again: ReadAgain) -> HistoryLosses:
    salvage = Salvage(pages, db, HISTORY_STEPS)
    salvage.run()
    return rebuild_history(db, salvage, read_again)


def salvage_knowledge(pages: Pages, db: sqlite3.Connection) -> list[DataLoss]:
    salvage = Salvage(pages, db, KNOWLEDGE_STEPS)
    salvage.run()
    with transaction(db):
        return rebuild_knowledge(SqliteSql(db, now), salvage.lost_rows)
