"""Loads a small invented history, for someone who has none of their own yet."""

import json
from collections.abc import Iterator
from importlib.resources import files

from agent_memory.core.home import Home
from pipeline.clock import DAY, MINUTE, now
from pipeline.model import Batch, Change, Session, Turn
from pipeline.text import digest
from sinks.sqlite.connection import open_connection
from sinks.sqlite.writer import SqliteSink

QUESTION = "why did we pick Postgres for the job queue?"


async def load_demo(home: Home) -> None:
    """Store the demo history. Loading it again changes nothing."""
    async with open_connection(home.history) as db:
        await SqliteSink(db).commit(list(_batches()), [])


def _batches() -> Iterator[Batch]:
    history = json.loads(files(__name__).joinpath("history.json").read_bytes())
    for entry in history["sessions"]:
        session = Session(entry["agent"], entry["id"], cwd=entry["project"], title=entry["title"])
        session.project = session.cwd
        if "parent" in entry:
            session.parent = entry["parent"]
            session.relation = "subagent"
        start = now() - entry["days_ago"] * DAY + entry.get("after_minutes", 0) * MINUTE
        turns: list[Change] = [
            Turn(
                key=digest(f"{session.id}/{number}"),
                kind=turn["kind"],
                text=turn["text"],
                at=start + number * MINUTE,
                branch=entry["branch"],
                abandoned=turn.get("abandoned", False),
            )
            for number, turn in enumerate(entry["turns"])
        ]
        yield Batch(session, turns, restart=True, final=True)
