"""Asks questions whose right sessions are known, and scores the answers."""

from collections.abc import Collection, Sequence
from statistics import mean
from typing import NamedTuple

from benchmarks.figures import Figure
from benchmarks.product import Json, Product
from benchmarks.ranking import HITS
from benchmarks.real.published import PublishedHistory

MIN_SUBJECT_WORDS = 5
MIN_LONG_WORDS = 60
MAX_QUESTION_CHARS = 9000


class Question(NamedTuple):
    """A query, and the native ids of the sessions that answer it."""

    text: str
    sessions: Collection[str]


class Answer(NamedTuple):
    """How a search did on one question."""

    place: int | None  # of the first right session among those found, counted from 1
    result: Json

    def is_within(self, places: int) -> bool:
        return self.place is not None and self.place <= places


def subjects(history: PublishedHistory) -> list[Question]:
    """Return the commits' subjects, leaving out those that are too short to mean anything."""
    return [
        Question(commit.subject, commit.sessions)
        for commit in history.commits()
        if len(commit.subject.split()) >= MIN_SUBJECT_WORDS
    ]


def long_messages(history: PublishedHistory) -> list[Question]:
    """Return the whole messages of the commits that have long ones."""
    return [
        Question(f"{commit.subject} {commit.body}"[:MAX_QUESTION_CHARS], commit.sessions)
        for commit in history.commits()
        if len(commit.body.split()) >= MIN_LONG_WORDS
    ]


def ask(product: Product, questions: Sequence[Question], *options: str) -> list[Answer]:
    """Search for each question, with these options of `search`."""
    results = product.search_all([each.text for each in questions], "--limit", str(HITS), *options)
    answers = []
    for question, result in zip(questions, results, strict=True):
        found = dict.fromkeys(hit["session"].partition(":")[2] for hit in result["hits"])
        places = (place for place, id in enumerate(found, 1) if id in question.sessions)
        answers.append(Answer(next(places, None), result))
    return answers


def hit_rates(
    name: str, answers: Sequence[Answer], targets: Sequence[float | None] = (None, None)
) -> list[Figure]:
    """Return the shares of the answers with a right session first, and among the first five."""
    return [
        Figure(
            f"{name}: session hit@{places}",
            mean(answer.is_within(places) for answer in answers),
            at_least=target,
        )
        for places, target in zip((1, 5), targets, strict=True)
    ]
