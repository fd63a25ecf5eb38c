"""Generates a team's sessions, in the batches that machines upload. Every turn is a message."""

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
    """One member's upload: its sessions' names, its count of turns, and its compressed body."""

    member: str
    sessions: list[str]
    turns: int
    body: bytes


class Corpus:
    """A generator of sessions.

    The same seed gives the same vocabulary, and each `part` its own sessions.
    """

    def __init__(self, seed: int, part: str) -> None:
        self.text = Text(seed)
        self.text.random.seed(f"{seed} {part}")
        self._at = int(START.timestamp() * 1000)

    def batches(self, turns: int) -> Iterator[Batch]:
        """Yield batches from random members, with so many turns in all."""
        for done in range(0, turns, BATCH_TURNS):
            yield self.batch(self.text.random.choice(MEMBERS), min(BATCH_TURNS, turns - done))

    def batch(self, member: str, turns: int) -> Batch:
        copies = []
        left = turns
        while left:
            length = min(left, self.text.size(MEDIAN_SESSION_TURNS, 0.9))
            copies.append(self._session(member, length))
            left -= length
        body = orjson.dumps({"scope": "team", "sessions": [copy.as_json() for copy in copies]})
        return Batch(member, [c.session.name for c in copies], turns, zstandard.compress(body))

    def _session(self, member: str, length: int) -> SessionCopy:
        id = self.text.id()
        [project] = self.text.random.choices(PROJECTS, PROJECT_WEIGHTS)
        self._at += 13 * MINUTE
        turns = []
        for position in range(1, length + 1):
            key = digest(f"{id} {position}")
            text = self.text.prose(MEDIAN_WORDS)
            kind = "user" if position % 2 else "assistant"
            at = self._at + position * MINUTE // 2
            turns.append(
                TurnRow(
                    id=0,
                    session=0,
                    position=position,
                    key=key,
                    ref=key & TURN_MASK,
                    kind=kind,
                    at=at,
                    flags=0,
                    digest=digest(text),
                    block=0,
                    start=0,
                    size=0,
                    call=0,
                    seq=0,
                    text=text,
                    branch="main",
                )
            )
        directory = f"/home/{member}/{project.rpartition('/')[2]}"
        session = SessionRow(
            id=0,
            name=f"codex:{id}",
            agent="codex",
            native_id=id,
            tag="",
            cwd=directory,
            project=project,
            branch="main",
        )
        session.started_at, session.updated_at = turns[0].at, turns[-1].at
        session.last_position = length
        return SessionCopy(session, turns)
