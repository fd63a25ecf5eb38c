"""Measures whether a server ranks as a local store does, for a member who has nothing locally."""

from collections.abc import Callable
from contextlib import closing
from statistics import mean

from agent_memory.team.server.backend import TEAM_SPACE
from benchmarks import ranking
from benchmarks.bench import Bench
from benchmarks.figures import Figure
from benchmarks.processes import wait_until
from benchmarks.product import Json, Product
from benchmarks.team.server import TIMEOUT_SECONDS, Server, serving
from tests.postgres import running_postgres

TOLERANCE = 0.02


def figures(bench: Bench, dataset: ranking.Dataset) -> list[Figure]:
    """Return a dataset's recall locally and on each back end, and the largest differences."""
    local = ranking.evaluate(dataset, "hybrid", bench.work / "stores", bench.models).overall
    results = [Figure(f"{dataset.name}, local: recall@10", local.recall_at_10)]
    with running_postgres() as cluster:
        for name, new_database in {
            "SQLite": lambda: None,
            "PostgreSQL": cluster.new_database,
        }.items():
            shared = _evaluate(bench, dataset, new_database)
            results += [
                Figure(f"{dataset.name}, server on {name}: recall@10", shared.recall_at_10),
                Figure(
                    f"{dataset.name}, server on {name}: largest difference from local",
                    max(abs(one - other) for one, other in zip(local, shared, strict=True)),
                    at_most=TOLERANCE,
                ),
            ]
    return results


def _evaluate(
    bench: Bench, dataset: ranking.Dataset, new_database: Callable[[], str | None]
) -> ranking.Scores:
    """Return the mean scores. Each conversation gets its own server, as it does a store locally."""
    scores = []
    for conversation in dataset.conversations:
        with bench.scratch() as folder, serving(folder, new_database(), bench.models) as server:
            author, reader = (Product(folder / name) for name in ("author", "reader"))
            for product in (author, reader):
                key = server.key_for(product.home.parent.name)
                product.run("team", "join", server.url, "--api-key", key)
            places = ranking.write_transcripts(conversation, author.home)
            _share(author, conversation, server)
            scores += [each for _, each in ranking.ask(conversation, places, reader, "hybrid")]
    return ranking.Scores(*map(mean, zip(*scores, strict=True)))


def _share(author: Product, conversation: Json, server: Server) -> None:
    """Share all of an author's sessions, and wait until the server can search them."""
    author.run("ingest", "--no-embed")
    for (directory,) in author.query("SELECT DISTINCT cwd FROM sessions"):
        author.run("team", "share", directory)
    wait_until(lambda: not _backlog(server), "the server to embed")
    with server.member("early") as team:  # loading the model may take longer than a read waits
        team.ask("search", {"query": conversation["questions"][0]["text"]}, TIMEOUT_SECONDS)


def _backlog(server: Server) -> int:
    with closing(server.backend.store(TEAM_SPACE)) as store, store.reading(None) as history:
        [(count,)] = history.sql.rows("SELECT count(*) FROM backlog")
    return count
