"""Times searches of the team's history, one at a time."""

import time
from itertools import cycle
from pathlib import Path
from statistics import mean, median

from agent_memory.recall.search import POOL
from agent_memory.team.client.http import TeamClient
from agent_memory.team.protocol import Json
from agent_memory.team.server.backend import TEAM_SPACE
from benchmarks.figures import Figure, p95
from benchmarks.processes import BenchmarkError
from benchmarks.team.corpus import PROJECTS
from benchmarks.team.server import TIMEOUT_SECONDS, Server
from pipeline.embedding.model import DEFAULT_MODEL, model_folder
from sinks.index import Selection

TARGET_MS = 200
RECALL_QUERIES = 30


def figures(team: TeamClient, query_texts: list[str]) -> list[Figure]:
    """Return the median and p95 times of hybrid searches, with and without a project filter."""
    for query in ("a first search loads the model", "and a second finds it loaded"):
        search(team, query)
    filters = {
        "each project in turn": [[project] for project in PROJECTS],
        "the largest project": [PROJECTS[:1]],
        "no filter": [None],
    }
    results = []
    for name, projects in filters.items():
        times = [_timed(team, *each) for each in zip(query_texts, cycle(projects))]
        target = None if projects == [None] else TARGET_MS
        results.append(Figure(f"Hybrid search, {name}: median", median(times), "ms"))
        results.append(Figure(f"Hybrid search, {name}: p95", p95(times), "ms", target))
    return results


def hnsw_recall(server: Server, models: Path, query_texts: list[str]) -> Figure:
    """Return the percentage of the ten nearest messages that are among a search's candidates."""
    from pipeline.embedding.encoder import OnnxEncoder  # not every system has it

    encoder = OnnxEncoder(model_folder(models, DEFAULT_MODEL))
    fractions = []
    exact = "SELECT turn FROM vectors ORDER BY vector <#> ?::halfvec LIMIT 10"
    with server.backend.store(TEAM_SPACE).reading(None) as history:
        index = history.index(Selection())
        nearness = index.vector_search(index.models()[0], None)
        for vector in map(encoder.encode_query, query_texts[:RECALL_QUERIES]):
            found = nearness.nearest(vector, POOL)
            nearest = history.sql.rows(exact, str(vector.tolist()))
            fractions.append(mean(turn in found for (turn,) in nearest))
    return Figure("The ten nearest vectors that HNSW finds, no filter", 100 * mean(fractions), "%")


def search(team: TeamClient, query: str, projects: list[str] | None = None) -> list[Json]:
    """Return a hybrid search's hits. Raises BenchmarkError if it fell back or found nothing."""
    request = {"query": query, "mode": "hybrid", "projects": projects}
    found = team.ask("search", request, TIMEOUT_SECONDS)["found"][TEAM_SPACE]
    if found["mode"] != "hybrid" or not found["hits"]:
        raise BenchmarkError(f"A hybrid search was answered with: {str(found)[:300]}")
    return found["hits"]


def _timed(team: TeamClient, query: str, projects: list[str] | None) -> float:
    start = time.perf_counter()
    search(team, query, projects)
    return 1000 * (time.perf_counter() - start)
