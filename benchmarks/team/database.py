"""A PostgreSQL with a large team's history in it, which `--work` keeps for the next run."""

import json
import os
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import psutil
import psycopg

from agent_memory.team.server.backend import TEAM_SPACE
from benchmarks.bench import Bench
from benchmarks.processes import BenchmarkError
from benchmarks.team.corpus import MEDIAN_WORDS, MEMBERS, PROJECTS, Batch, Corpus
from benchmarks.team.server import TIMEOUT_SECONDS, Server, serving
from benchmarks.vectors import MESSAGES_PER_BATCH, SyntheticVectors
from pipeline.embedding.chunks import chunks
from pipeline.embedding.model import DEFAULT_MODEL
from pipeline.embedding.stage import Embedded
from sinks.postgres.backlog import Embeddings, index_name
from sinks.postgres.database import Postgres
from sinks.postgres.statements import HistoryTables
from tests.postgres import PROGRAMS, Cluster

SETTINGS = {
    "shared_buffers": "4GB",
    "maintenance_work_mem": "3GB",  # HNSW is built many times slower once it outgrows this
    "max_parallel_maintenance_workers": 0,
    "max_wal_size": "4GB",
    "random_page_cost": 1.1,
}
SAMPLE_MESSAGES = 20_000
PARTS = {  # a table is counted with its indexes
    "sessions, turns and their text": ("sessions", "turns", "messages", "blocks", "effects"),
    "the text index": ("passages", "terms"),
    "vectors, with their indexes": ("vectors",),
    "of those, HNSW": (index_name(1),),
}


class Database:
    """The benchmark's database, and the steps that fill it."""

    def __init__(self, bench: Bench, folder: Path, cluster: Cluster) -> None:
        self.url = cluster.url("postgres")
        self.cluster = cluster
        text = Corpus(bench.seed, "sample").text
        # Messages like those that the database holds.
        self.sample = [text.prose(MEDIAN_WORDS) for _ in range(SAMPLE_MESSAGES)]
        self._bench = bench
        self._record = folder / "loaded.json"

    def load(self) -> dict[str, float]:
        """Fill the database, or finish an interrupted load.

        Returns each step's CPU time, and each part's bytes.
        """
        costs = json.loads(self._record.read_bytes()) if self._record.exists() else {}
        for step in (self._upload, self._embed, self._index):
            name = step.__name__.lstrip("_")
            if name not in costs:
                print(f"Loading the database: {name}.", flush=True)
                before = self._cpu_seconds()
                step()
                costs[name] = self._cpu_seconds() - before
                self._record.write_text(json.dumps(costs))
        self._vacuum()
        for part, relations in PARTS.items():  # before any run has added and removed turns
            sizes = " + ".join(f"pg_total_relation_size('{each}')" for each in relations)
            costs.setdefault(part, self.rows(f"SELECT {sizes}")[0][0])
        self._record.write_text(json.dumps(costs))
        return costs

    def rows(self, statement: str) -> list[tuple]:
        """Run a query on the team's history."""
        with self._tables() as tables, tables.reading() as sql:
            return sql.rows(statement)

    def _upload(self) -> None:
        with self._bench.scratch() as folder, serving(folder, self.url, None) as server:
            for name in MEMBERS:
                with server.member(name) as team:
                    for project in PROJECTS:
                        share = {"scope": "team", "project": project, "sessions": True}
                        team.ask("share", share, TIMEOUT_SECONDS)
            upload(server, Corpus(self._bench.seed, "load").batches(self._bench.turns))

    def _embed(self) -> None:
        synthetic = SyntheticVectors(self._bench.models, self.sample, self._bench.seed)
        with self._embeddings() as embeddings:
            while messages := embeddings.newest(MESSAGES_PER_BATCH):
                places = [(each, start) for each in messages for start, _ in chunks(each.text)]
                pairs = zip(places, synthetic.draw(len(places)), strict=True)
                embeddings.store([Embedded(*at, vector) for at, vector in pairs], indexing=False)

    def _index(self) -> None:
        with self._embeddings() as embeddings:
            embeddings.build_index()

    def _vacuum(self) -> None:
        """Vacuum the database and warm its cache, as months of use would have."""
        with psycopg.connect(self.url, autocommit=True) as db:
            db.execute("VACUUM ANALYZE")
            db.execute("CREATE EXTENSION IF NOT EXISTS pg_prewarm")
            db.execute("SELECT pg_prewarm(oid) FROM pg_class WHERE relkind IN ('r', 'i')")

    @contextmanager
    def _embeddings(self) -> Iterator[Embeddings]:
        with self._tables() as tables:
            embeddings = Embeddings(tables)
            embeddings.use_model(DEFAULT_MODEL)
            yield embeddings

    @contextmanager
    def _tables(self) -> Iterator[HistoryTables]:
        with closing(Postgres(self.url)) as postgres:
            yield HistoryTables(postgres, TEAM_SPACE)

    def _cpu_seconds(self) -> float:
        """Return PostgreSQL's CPU time, including that of connections that have ended."""
        time.sleep(1)  # for the last of them to end
        main = psutil.Process(self.cluster.pid)
        times = main.cpu_times()
        seconds = times.user + times.system + times.children_user + times.children_system
        for child in main.children():
            with suppress(psutil.NoSuchProcess):
                times = child.cpu_times()
                seconds += times.user + times.system
        return seconds


@contextmanager
def running_database(bench: Bench) -> Iterator[Database]:
    """Start PostgreSQL in the benchmark's work folder, and stop it afterwards."""
    if not (PROGRAMS / "postgres").exists():
        raise BenchmarkError(f"There is no PostgreSQL in {PROGRAMS}. Run `make postgres`.")
    folder = bench.work / "stores" / f"team-{bench.turns}-{bench.seed}"
    folder.mkdir(parents=True, exist_ok=True)
    if os.geteuid() == 0:  # PostgreSQL runs as nobody then
        shutil.chown(folder, "nobody")
        bench.work.chmod(bench.work.stat().st_mode | 0o001)
    cluster = Cluster(folder, SETTINGS)
    cluster.start()
    try:
        yield Database(bench, folder, cluster)
    finally:
        cluster.stop()


def upload(server: Server, batches: Iterable[Batch]) -> float:
    """Upload batches one after another, and return the seconds spent waiting for the server."""
    seconds = 0.0
    with ExitStack() as stack:
        teams = {name: stack.enter_context(server.member(name)) for name in MEMBERS}
        for batch in batches:
            start = time.perf_counter()
            reply = teams[batch.member].ask("upload", batch.body, TIMEOUT_SECONDS)
            seconds += time.perf_counter() - start
            if reply["refused"]:
                raise BenchmarkError(f"The server refused sessions: {reply['refused']}")
    return seconds
