"""The options of a benchmark run, and the inputs that its sections share."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.figures import MB
from benchmarks.history.generator import generate
from benchmarks.history.transcripts import ClaudeTranscript
from benchmarks.memories import add_memories
from benchmarks.peer import Peer
from benchmarks.processes import BenchmarkError
from benchmarks.product import Product, link_history, total_bytes, transcripts
from benchmarks.vectors import SyntheticVectors
from pipeline.embedding.model import DEFAULT_MODEL
from pipeline.embedding.stage import is_ready


@dataclass
class Bench:
    """One run's options, with its history, model and stores, each built on first use."""

    work: Path
    megabytes: int
    seed: int = 0
    given_history: Path | None = None
    peer: Path | None = None
    datasets: list[Path] = field(default_factory=list)
    real_history: Path | None = None  # a git directory; see benchmarks/real/published.py
    earlier: Path | None = None  # the command of an earlier build
    kills: int = 100
    misses: bool = False
    turns: int = 1_000_000

    @cached_property
    def history(self) -> Path:
        """A home folder that holds agents' transcripts. The benchmarks only read it."""
        if self.given_history:
            return self.given_history
        history = self.work / f"history-{self.megabytes}-{self.seed}"
        if not history.exists():
            with self.scratch() as draft:
                generate(draft / "home", self.megabytes, self.seed)
                (draft / "home").rename(history)
        return history

    @cached_property
    def history_bytes(self) -> int:
        return total_bytes(transcripts(self.history))

    @property
    def label(self) -> str:
        """A description of the history, for the basis of a result."""
        origin = "given by path" if self.given_history else f"generated with seed {self.seed}"
        files = len(transcripts(self.history))
        return f"History of {self.history_bytes / MB:,.0f} MB in {files:,} files, {origin}"

    @cached_property
    def models(self) -> Path:
        """A models folder with the default model, which the product prepares by a tiny ingest."""
        models = self.work / "models"
        if not is_ready(models, DEFAULT_MODEL):
            with self.scratch() as folder:
                product = Product(folder)
                transcript = ClaudeTranscript(product.home, "first")
                transcript.prompt("Prepare the model.")
                transcript.flush()
                with product.start("ingest"):  # prints the reason if it cannot get the model
                    pass
                if not is_ready(product.store.models, DEFAULT_MODEL):
                    raise BenchmarkError(f"{DEFAULT_MODEL} could not be prepared.")
                shutil.copytree(product.store.models, models, dirs_exist_ok=True)
        return models

    @cached_property
    def ingested(self) -> Product:
        """A store of the history, which `--work` keeps for the next run."""
        product = Product(self._store_folder("history"), self.work / "models")
        link_history(self.history, product.home)
        product.timed_ingest()
        return product

    @cached_property
    def installed_peer(self) -> Peer | None:
        """The peer, if there is one. Sections share its store, and `--work` keeps it."""
        return self.peer and Peer(self.peer, self.history, self._store_folder("peer"))

    @cached_property
    def searchable(self) -> Product:
        """The ingested store, with memories added and a vector for every chunk."""
        self.vectors.fill(self.ingested)
        add_memories(self.ingested, self.vectors, self.seed)
        return self.ingested

    @cached_property
    def vectors(self) -> SyntheticVectors:
        return SyntheticVectors(self.models, self.ingested.messages(), self.seed)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """Yield a temporary folder inside the work folder."""
        with TemporaryDirectory(dir=self.work, prefix="scratch-") as folder:
            yield Path(folder)

    def _store_folder(self, kind: str) -> Path:
        name = hashlib.sha256(f"{self.history} {self.history_bytes}".encode()).hexdigest()[:8]
        return self.work / "stores" / f"{kind}-{name}"
