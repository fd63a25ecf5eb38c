"""File changes checked against a model: whatever happens to a file, the archive only grows."""

import random
from dataclasses import dataclass

import pytest
import zstandard

from sources import tailer
from tests.sources.homes import LOGS, encode
from tests.support import contents, ingest

STEPS = 25


@dataclass(eq=False)
class ExpectedTurn:
    """A record that the model wrote, and how it should be stored."""

    record: dict
    text: str
    is_message: bool
    ref: str | None = None
    abandoned: bool = False


class Model:
    """Changes an agent's file, and knows what the store should then hold."""

    def __init__(self, runtime, home, rng):
        self.runtime, self.rng = runtime, rng
        self.log = LOGS[runtime](home)
        self.header = self.log.header()
        self.in_file = []
        self.archive = []
        self.rewrite()

    def append(self):
        for _ in range(self.rng.randint(1, 3)):
            self.say(self.rng.choice([self.log.user, self.log.assistant, self.log.call]))

    def say(self, make):
        if self.log.path.suffix == ".zst" or not self.log.path.exists():
            self.rewrite()
        # Repeats are a trap for alignment, except where they would simply be the lost turn again.
        repeats = self.rng.random() < 0.4 and not self.lost_tail()
        text = "yes" if repeats else f"turn {len(self.archive):03}"
        said = ExpectedTurn(make(text), text, is_message=make != self.log.call)
        if said.is_message:
            for lost in self.lost_tail():
                lost.abandoned = True
        self.log.append(said.record)
        self.in_file.append(said)
        self.archive.append(said)

    def lost_tail(self):
        return [said for said in self.archive if not (said in self.in_file or said.abandoned)]

    def truncate(self):
        del self.in_file[self.rng.randint(max(1, len(self.in_file) - 4), len(self.in_file)) :]
        self.rewrite(in_place=True)

    def rewrite(self, in_place=False):
        """The same records in other bytes."""
        if not in_place or self.log.path.suffix == ".zst":
            self.delete()
        self.log.path = self.log.path.with_name(self.log.path.name.removesuffix(".zst"))
        padding = {"padding": "x" * self.rng.randrange(50)}
        records = [*self.header, *(said.record for said in self.in_file)]
        self.log.path.write_bytes(encode(*(padding | record for record in records)))

    def move(self):
        self.log.move(f"moved-{self.rng.getrandbits(32)}")

    def compress(self):
        path = self.log.path
        if self.runtime == "codex" and path.exists() and path.suffix != ".zst":
            self.log.path = path.with_suffix(".jsonl.zst")
            self.log.path.write_bytes(zstandard.compress(path.read_bytes()))
            path.unlink()

    def delete(self):
        self.log.path.unlink(missing_ok=True)

    def check(self):
        assert ingest().failures == []
        [session] = contents().values()
        turns = session["turns"]
        assert [(turn["text"], turn["abandoned"]) for turn in turns] == [
            (said.text, said.abandoned) for said in self.archive
        ]
        for turn, said in zip(turns, self.archive, strict=True):
            said.ref = said.ref or turn["ref"]
        assert [turn["ref"] for turn in turns] == [said.ref for said in self.archive]
        assert len({turn["ref"] for turn in turns}) == len(turns)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("runtime", LOGS)
def test_the_archive_follows_appends_and_outlives_everything_else(runtime, seed, home, monkeypatch):
    if seed % 2:
        monkeypatch.setattr(tailer, "BATCH_BYTES", 1)
    rng = random.Random(seed)
    model = Model(runtime, home, rng)
    model.say(model.log.user)
    model.check()
    for _ in range(STEPS):
        others = [model.truncate, model.rewrite, model.move, model.compress, model.delete]
        change = rng.choice([model.append] * 4 + [model.truncate, *others])
        print(change.__name__)
        change()
        if change == model.truncate and rng.random() < 0.5:
            model.append()  # before we have seen it shrink
        model.check()
