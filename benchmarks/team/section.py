"""The team sections: a server's costs with a large history in PostgreSQL, and its ranking."""

from itertools import chain

from benchmarks.bench import Bench
from benchmarks.figures import Figure, Result
from benchmarks.processes import BenchmarkError
from benchmarks.queries import queries
from benchmarks.ranking import Dataset, recall_set
from benchmarks.team import concurrency, recall, searching
from benchmarks.team.corpus import MEMBERS, PROJECTS, Corpus
from benchmarks.team.database import PARTS, Database, running_database, upload
from benchmarks.team.server import removed_after, serving

UPLOAD_TURNS = 50_000


def run(bench: Bench) -> Result:
    """Measure search, load, upload and size on a large history."""
    with running_database(bench) as database:
        costs = database.load()
        [(turns, vectors, size, version, pgvector)] = database.rows(
            """SELECT count(*), (SELECT count(*) FROM vectors), avg(length),
                   current_setting('server_version'),
                   (SELECT extversion FROM pg_extension WHERE extname = 'vector') FROM messages"""
        )
        if turns != bench.turns:
            raise BenchmarkError(f"The database has {turns:,} turns. Delete {bench.work}/stores.")
        if database.rows("SELECT count(DISTINCT project) FROM sessions") != [(len(PROJECTS),)]:
            raise BenchmarkError("Some projects have no session. Give `--turns` 20000 or more.")
        query_texts = list(chain(*zip(*queries(database.sample, bench.seed).values(), strict=True)))
        with bench.scratch() as folder, serving(folder, database.url, bench.models) as server:
            with server.member(MEMBERS[0]) as team:
                figures = searching.figures(team, query_texts)
            figures.append(searching.hnsw_recall(server, bench.models, query_texts))
            figures += concurrency.figures(server, Corpus(bench.seed, "crowd"), query_texts)
        figures += [
            _upload(bench, database),
            Figure("Building the HNSW index at once, CPU", costs["index"], "s"),
        ]
        figures += [Figure(f"Bytes a turn: {part}", costs[part] / turns) for part in PARTS]
    basis = (
        f"{turns:,} turns of {size:.0f} characters on average, all of them messages, in"
        f" {len(PROJECTS)} projects, with {vectors:,} synthetic vectors. PostgreSQL {version} with"
        f" pgvector {pgvector}, on the same cores as the server and its clients"
    )
    return Result(figures, basis)


def run_ranking(bench: Bench) -> Result:
    """Compare the server's ranking with a local store's, on each dataset."""
    datasets = [recall_set(), *map(Dataset.read, bench.datasets)]
    figures = [figure for dataset in datasets for figure in recall.figures(bench, dataset)]
    counts = ", ".join(f"{dataset.questions} in {dataset.name}" for dataset in datasets)
    return Result(figures, f"Questions: {counts}. Hybrid search, with real vectors")


def _upload(bench: Bench, database: Database) -> Figure:
    batches = list(Corpus(bench.seed, "more").batches(min(UPLOAD_TURNS, bench.turns)))
    with (
        bench.scratch() as folder,
        serving(folder, database.url, None) as server,
        removed_after(server, batches),
    ):
        rate = sum(batch.turns for batch in batches) / upload(server, batches)
    return Figure("Upload into that history, no embedding", rate, "turns a second", at_least=2000)
