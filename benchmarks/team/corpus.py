"""A team's sessions, as its members' machines send them. Every turn is a message."""

from collections.abc import Iterator
from typing import NamedTuple

import orjson
import zstandard

from benchmarks.history.text import Text
from benchmarks.history.transcripts import START
from pipeline.clock import MINUTE
from pipeline.refs import TURN_MASK
from pipeline.text import digest
from sinks.copies import SessionCopy
from sinks.rows import SessionRow, TurnRow

MEMBERS = [f"member-{number}" for number in range(1, 51)]
PROJECTS = [f"git.example.com/acme/project-{number}" for number in range(1, 41)]
PROJECT_WEIGHTS = [1 / rank for rank in range(1, len(PROJECTS) + 1)]
MEDIAN_SESSION_TURNS = 35
MEDIAN_WORDS = 22
BATCH_TURNS = 2500  # about a megabyte, as a machine with a backlog sends


class Batch(NamedTuple):
    member: str
    sessions: list[str]
    turns: int
    body: bytes


class Corpus:
    """Those with one seed share a vocabulary. Their sessions differ if their `part` does."""

    def __init__(self, seed: int, part: str) -> None:
        self.text = Text(seed)
        self.text.random.seed(f"{seed} {part}")
        self._at = int(START.timestamp() * 1000)

    def batches(self, turns: int) -> Iterator[Batch]:
        for done in range(0, turns, BATCH_TURNS):
            yield self.batch(self.text.random.choice(MEMBERS), min(BATCH_TURNS, turns - done))

    def batch(self, member: str, turns: int) -> Batch:
        copies, left = [], turns
        while left:
            length = min(left, self.text.size(MEDIAN_SESSION_TURNS, 0.9))
            copies.append(self._session(member, length))
            left -= length
        body = orjson.dumps({"scope": "team", "sessions": [copy.as_json() for copy in copies]})
        return Batch(member, [c.session.name for c in copies], turns, zstandard.compress(body))

    def _session(self, member: str, length: int) -> SessionCopy:
        id, [project] = self.text.id(), self.text.random.choices(PROJECTS, PROJECT_WEIGHTS)
        self._at += 13 * MINUTE
        turns = []
        for position in range(1, length + 1):
            key, text = digest(f"{id} {position}"), self.text.prose(MEDIAN_WORDS)
            kind, at = "user" if position % 2 else "assistant", self._at + position * MINUTE // 2
            facts = position, key, key & TURN_MASK, kind, at, 0, digest(text)
            turns.append(TurnRow(0, 0, *facts, 0, 0, 0, 0, 0, text, "main"))
        directory = f"/home/{member}/{project.rpartition('/')[2]}"
        session = SessionRow(0, f"codex:{id}", "codex", id, "", directory, project, "main")
        session.started_at, session.updated_at = turns[0].at, turns[-1].at
        session.last_position = length
        return SessionCopy(session, turns)
