"""Measures how well search ranks the turns that answer a question, through the CLI.

For a regression test: `evaluate(recall_set(), "keyword", folder).overall.recall_at_10`.
"""

import hashlib
import json
import uuid
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from benchmarks.bench import Bench
from benchmarks.figures import Figure, Result
from benchmarks.history.transcripts import ClaudeTranscript
from benchmarks.product import Json, Product

RECALL_SET = Path(__file__).parent.parent / "fixtures/recall"
MODES = ("keyword", "hybrid")
HITS = 100  # enough to hold five different sessions

TurnKey = tuple[str, datetime]  # identifies a turn in a hit: its session and its time


class Scores(NamedTuple):
    """The ranking scores of one question, or their means over several."""

    recall_at_10: float  # the share of a question's evidence that is in the first ten hits
    mrr: float  # mean reciprocal rank, within the first ten hits
    session_hit_at_1: float
    session_hit_at_5: float


LABELS = ("recall@10", "MRR", "session hit@1", "session hit@5")
TARGETS = {  # by dataset and mode
    ("locomo-dev", "hybrid"): {"recall@10": 0.804, "session hit@1": 0.756, "session hit@5": 0.939},
    ("cosqa-dev", "hybrid"): {"recall@10": 0.744},
    ("related-issues-dev", "hybrid"): {"session hit@1": 0.72, "session hit@5": 0.88},
    ("related-issues-dev", "keyword"): {"session hit@1": 0.62, "session hit@5": 0.82},
}


@dataclass(frozen=True)
class Ranking:
    """A dataset's mean scores, overall and for each kind of question."""

    overall: Scores
    by_kind: dict[str, Scores]


@dataclass(frozen=True)
class Dataset:
    """A named set of conversations, each with `sessions` and `questions`.

    Each conversation is searched in a store of its own.
    """

    name: str
    conversations: list[Json]

    @classmethod
    def read(cls, file: Path) -> "Dataset":
        return cls(file.stem, json.loads(file.read_bytes())["conversations"])

    @property
    def texts(self) -> list[str]:
        """The text of every question."""
        return [each["text"] for some in self.conversations for each in some["questions"]]

    @property
    def questions(self) -> int:
        return len(self.texts)


def recall_set() -> Dataset:
    """Load the dataset that is kept in fixtures/recall."""
    sessions = json.loads((RECALL_SET / "sessions.json").read_bytes())
    questions = json.loads((RECALL_SET / "questions.json").read_bytes())
    return Dataset("fixtures/recall", [sessions | questions])


def run(bench: Bench) -> Result:
    """Score every dataset in keyword and hybrid mode."""
    datasets = [recall_set(), *map(Dataset.read, bench.datasets)]
    figures = []
    for dataset in datasets:
        for mode in MODES:
            ranking = evaluate(dataset, mode, bench.work / "stores", bench.models)
            targets = TARGETS.get((dataset.name, mode), {})
            name = f"{dataset.name}, {mode}"
            figures += [
                Figure(f"{name}: {label}", score, at_least=targets.get(label))
                for label, score in zip(LABELS, ranking.overall, strict=True)
            ]
            if mode == "hybrid" and len(ranking.by_kind) > 1:
                figures += [
                    Figure(f"{name}: recall@10 of kind {kind}", scores.recall_at_10)
                    for kind, scores in ranking.by_kind.items()
                ]
    counts = ", ".join(f"{dataset.questions} in {dataset.name}" for dataset in datasets)
    return Result(figures, f"Questions: {counts}. Real vectors")


def evaluate(dataset: Dataset, mode: str, folder: Path, models: Path | None = None) -> Ranking:
    """Ingest a dataset, ask its questions in one search mode, and return the scores.

    Stores are kept in `folder`, so a second call only repeats the searches. Keyword mode needs no
    model. The others prepare it in each store, unless `models` shares one.
    """
    by_kind = defaultdict(list)
    for conversation in dataset.conversations:
        name = hashlib.sha256(json.dumps(conversation["sessions"]).encode()).hexdigest()[:8]
        product = Product(folder / f"ranking-{name}", models)
        turn_keys = write_transcripts(conversation, product.home)
        options = ["--no-embed"] if mode == "keyword" else []
        product.run("ingest", *options)
        for kind, scores in ask(conversation, turn_keys, product, mode):
            by_kind[kind].append(scores)
    all_scores = [scores for some in by_kind.values() for scores in some]
    return Ranking(
        mean_scores(all_scores), {kind: mean_scores(by_kind[kind]) for kind in sorted(by_kind)}
    )


def write_transcripts(conversation: Json, home: Path) -> dict[str, TurnKey]:
    """Write a transcript for each session, and return each turn's key by its id in the dataset."""
    turn_keys = {}
    for session in conversation["sessions"]:
        turn_keys |= _write_session(session, home)
    return turn_keys


def ask(
    conversation: Json, turn_keys: dict[str, TurnKey], product: Product, mode: str
) -> Iterator[tuple[str, Scores]]:
    """Search for each of the conversation's questions, and yield its kind and scores."""
    with product.searching(mode, HITS) as search:
        for question in conversation["questions"]:
            hits = search(question["text"])
            found = [(hit["session"], datetime.fromisoformat(hit["at"])) for hit in hits]
            kind = question.get("kind") or question.get("category", "")
            yield kind, score(found, {turn_keys[id] for id in question["evidence"]})


def score(hits: list[TurnKey], evidence: set[TurnKey]) -> Scores:
    """Score one question's hits against the turns that answer it."""
    ranks = [rank for rank, hit in enumerate(hits[:10], 1) if hit in evidence]
    wanted = {session for session, _ in evidence}
    sessions = list(dict.fromkeys(session for session, _ in hits))
    return Scores(
        recall_at_10=len(ranks) / len(evidence),
        mrr=1 / ranks[0] if ranks else 0,
        session_hit_at_1=float(not wanted.isdisjoint(sessions[:1])),
        session_hit_at_5=float(not wanted.isdisjoint(sessions[:5])),
    )


def mean_scores(scores: list[Scores]) -> Scores:
    """Return the mean of each score."""
    return Scores(*map(mean, zip(*scores, strict=True)))


def _write_session(session: Json, home: Path) -> dict[str, TurnKey]:
    """Write the session's transcript unless it exists, and return each turn's key by id."""
    id = str(uuid.uuid5(uuid.NAMESPACE_OID, session["id"]))
    start = datetime.fromisoformat(session["time"])
    transcript = ClaudeTranscript(home, id, session.get("project", "talk"), start)
    turn_keys = {}
    for number, turn in enumerate(session["turns"]):
        turn_id = turn.get("id", f"{session['id']}:{number}")
        turn_keys[turn_id] = (f"claude-code:{id}", transcript.at)
        if turn["role"] == "user":
            transcript.prompt(turn["text"])
        else:
            transcript.reply(turn["text"])
    if not transcript.path.exists():
        transcript.flush()
    return turn_keys
