"""Measures `blame` on a real project, whose commits name the sessions that were active for them."""

import random
import re
from collections.abc import Iterator
from statistics import mean

from benchmarks.bench import Bench
from benchmarks.figures import Figure, Result
from benchmarks.real.published import Commit, PublishedHistory

QUESTIONS = 150
LINES_PER_COMMIT = 2  # so that one large commit does not decide the figure
MIN_LINE_CHARS = 24
TARGETS = {"Lines": (0.80, 0.95), "Commits": (0.90, 0.96)}  # answered, and right
MAX_ANSWERED_WHEN_LEFT_OUT = 0.05

_HUNK_START = re.compile(r"@@ \S+ \+(\d+)")


def run(bench: Bench) -> Result:
    """Ask about lines and commits whose sessions are captured, and about some whose are not."""
    history = PublishedHistory(bench)
    figures = []
    counts = []
    for name, (answered, right) in TARGETS.items():
        kept, left_out = (_answers(history, name, each, bench.seed) for each in (False, True))
        given = [each for each in kept if each is not None]
        spoke = mean(each is not None for each in left_out)
        figures += [
            Figure(f"{name}: answered", len(given) / len(kept), at_least=answered),
            Figure(f"{name}: right", mean(given or [0]), at_least=right),
            Figure(f"{name}: answered when left out", spoke, at_most=MAX_ANSWERED_WHEN_LEFT_OUT),
        ]
        counts.append(f"{len(kept)} {name.lower()}, and {len(left_out)} left out")
    return Result(figures, f"{history.label}. {'; '.join(counts)}")


def _answers(history: PublishedHistory, name: str, left_out: bool, seed: int) -> list[bool | None]:
    """Return, for each question, whether the first session is right, or None if there is none."""
    chance = random.Random(seed)
    questions: list[tuple[list[str], Commit]] = []
    for commit in history.commits(left_out):
        places = list(_added_lines(history, commit))
        if name == "Lines":
            chosen = chance.sample(places, min(LINES_PER_COMMIT, len(places)))
            questions += [([place, "--rev", commit.id], commit) for place in chosen]
        elif places:
            questions.append((["--commit", commit.id], commit))
    answers = []
    for arguments, commit in chance.sample(questions, min(QUESTIONS, len(questions))):
        found = history.product.json("blame", *arguments, cwd=history.checkout)["sessions"]
        answers.append(found[0]["session"].partition(":")[2] in commit.sessions if found else None)
    return answers


def _added_lines(history: PublishedHistory, commit: Commit) -> Iterator[str]:
    """Yield `path:line` for each line of some length that a commit added."""
    diff = history.git("show", "--format=", "--unified=0", "--find-renames", commit.id)
    for file in diff.decode(errors="replace").split("\n+++ b/")[1:]:
        path, *lines = file.partition("\ndiff --git ")[0].split("\n")
        number = 0
        for line in lines:
            if start := _HUNK_START.match(line):
                number = int(start[1])
            elif line.startswith("+"):
                if len(" ".join(line[1:].split())) >= MIN_LINE_CHARS:
                    yield f"{path.rstrip()}:{number}"
                number += 1
