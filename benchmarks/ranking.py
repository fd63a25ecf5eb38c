"""How well search ranks the turns that answer a question, through the product's own commands.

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

Place = tuple[str, datetime]  # a turn, as a hit tells of it: its session and its time


class Scores(NamedTuple):
    recall_at_10: float  # the share of a question's evidence that is in the first ten hits
    mrr: float  # cut at ten
    session_hit_at_1: float
    session_hit_at_5: float


LABELS = ("recall@10", "MRR", "session hit@1", "session hit@5")
HYBRID_TARGETS = {"locomo-dev": {"recall@10": 0.79, "session hit@1": 0.75, "session hit@5": 0.93}}


@dataclass(frozen=True)
class Ranking:
    overall: Scores
    by_kind: dict[str, Scores]


@dataclass(frozen=True)
class Dataset:
    """Each conversation has `sessions` and `questions`, and is searched in a store of its own."""

    name: str
    conversations: list[Json]

    @classmethod
    def read(cls, file: Path) -> "Dataset":
        return cls(file.stem, json.loads(file.read_bytes())["conversations"])

    @property
    def questions(self) -> int:
        return sum(len(conversation["questions"]) for conversation in self.conversations)


def recall_set() -> Dataset:
    parts = [json.loads((RECALL_SET / f"{n}.json").read_bytes()) for n in ("sessions", "questions")]
    return Dataset("fixtures/recall", [parts[0] | parts[1]])


def run(bench: Bench) -> Result:
    datasets, figures = [recall_set(), *map(Dataset.read, bench.datasets)], []
    for dataset in datasets:
        for mode in MODES:
            ranking = evaluate(dataset, mode, bench.work / "stores", bench.models)
            targets = HYBRID_TARGETS.get(dataset.name, {}) if mode == "hybrid" else {}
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
    """Stores are kept in `folder`, so a second call only repeats the searches.

    Keyword mode needs no model. The others prepare it in each store, unless `models` shares one.
    """
    by_kind = defaultdict(list)
    for conversation in dataset.conversations:
        name = hashlib.sha256(json.dumps(conversation["sessions"]).encode()).hexdigest()[:8]
        product = Product(folder / f"ranking-{name}", models)
        places = write(conversation, product.home)
        product.run("ingest", *["--no-embed"] * (mode == "keyword"))
        for kind, scores in ask(conversation, places, product, mode):
            by_kind[kind].append(scores)
    every = [scores for some in by_kind.values() for scores in some]
    return Ranking(_mean(every), {kind: _mean(by_kind[kind]) for kind in sorted(by_kind)})


def write(conversation: Json, home: Path) -> dict[str, Place]:
    return {id: at for each in conversation["sessions"] for id, at in _write(each, home).items()}


def ask(
    conversation: Json, places: dict[str, Place], product: Product, mode: str
) -> Iterator[tuple[str, Scores]]:
    """Each question's kind and scores."""
    with product.searching(mode, HITS) as search:
        for question in conversation["questions"]:
            hits = search(question["text"])
            found = [(hit["session"], datetime.fromisoformat(hit["at"])) for hit in hits]
            kind = question.get("kind") or question.get("category", "")
            yield kind, score(found, {places[id] for id in question["evidence"]})


def score(hits: list[Place], evidence: set[Place]) -> Scores:
    ranks = [rank for rank, hit in enumerate(hits[:10], 1) if hit in evidence]
    wanted = {session for session, _ in evidence}
    sessions = list(dict.fromkeys(session for session, _ in hits))
    return Scores(
        len(ranks) / len(evidence),
        1 / ranks[0] if ranks else 0,
        float(not wanted.isdisjoint(sessions[:1])),
        float(not wanted.isdisjoint(sessions[:5])),
    )


def _mean(scores: list[Scores]) -> Scores:
    return Scores(*map(mean, zip(*scores, strict=True)))


def _write(session: Json, home: Path) -> dict[str, Place]:
    """Write its transcript, unless it is there. Returns the place of each turn, by id."""
    id = str(uuid.uuid5(uuid.NAMESPACE_OID, session["id"]))
    start = datetime.fromisoformat(session["time"])
    transcript, places = ClaudeTranscript(home, id, session.get("project", "talk"), start), {}
    for number, turn in enumerate(session["turns"]):
        places[turn.get("id", f"{session['id']}:{number}")] = f"claude-code:{id}", transcript.at
        (transcript.prompt if turn["role"] == "user" else transcript.reply)(turn["text"])
    if not transcript.path.exists():
        transcript.flush()
    return places
