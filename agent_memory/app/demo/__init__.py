"""A small invented history, for someone who has none of their own yet."""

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
    """Loading it again changes nothing."""
    async with open_connection(home.history) as db:
        await SqliteSink(db).commit(list(_batches()), [])


def _batches() -> Iterator[Batch]:
    for told in json.loads(files(__name__).joinpath("history.json").read_bytes())["sessions"]:
        session = Session(told["agent"], told["id"], told["project"], title=told["title"])
        session.project = session.cwd
        if "parent" in told:
            session.parent, session.relation = told["parent"], "subagent"
        start = now() - told["days_ago"] * DAY + told.get("after_minutes", 0) * MINUTE
        turns: list[Change] = [
            Turn(
                digest(f"{session.id}/{n}"),
                t["kind"],
                t["text"],
                start + n * MINUTE,
                told["branch"],
                abandoned=t.get("abandoned", False),
            )
            for n, t in enumerate(told["turns"])
        ]
        yield Batch(session, turns, restart=True, final=True)
