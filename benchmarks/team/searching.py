"""Searches of the team's history, one at a time."""

import time
from itertools import chain, cycle
from statistics import median

from agent_memory.server.team.backend import TEAM_SPACE
from agent_memory.team.client import Team
from agent_memory.team.protocol import Json
from benchmarks.figures import Figure, p95
from benchmarks.processes import BenchmarkError
from benchmarks.team.corpus import PROJECTS
from benchmarks.team.server import PATIENCE_SECONDS

TARGET_MS = 200


def figures(team: Team, asked: dict[str, list[str]]) -> list[Figure]:
    mixed = list(chain(*zip(*asked.values(), strict=True)))
    for query in ("a first search loads the model", "and a second finds it loaded"):
        search(team, query)
    filters = {
        "each project in turn": [[project] for project in PROJECTS],
        "the largest project": [PROJECTS[:1]],
        "no filter": [None],
    }
    results = []
    for name, projects in filters.items():
        times = [_timed(team, *each) for each in zip(mixed, cycle(projects))]
        target = None if projects == [None] else TARGET_MS
        results.append(Figure(f"Hybrid search, {name}: median", median(times), "ms"))
        results.append(Figure(f"Hybrid search, {name}: p95", p95(times), "ms", target))
    return results


def search(team: Team, query: str, projects: list[str] | None = None) -> list[Json]:
    request = {"query": query, "mode": "hybrid", "projects": projects}
    found = team.ask("search", request, PATIENCE_SECONDS)["found"][TEAM_SPACE]
    if found["mode"] != "hybrid" or not found["hits"]:
        raise BenchmarkError(f"A hybrid search was answered with: {str(found)[:300]}")
    return found["hits"]


def _timed(team: Team, query: str, projects: list[str] | None) -> float:
    start = time.perf_counter()
    search(team, query, projects)
    return 1000 * (time.perf_counter() - start)
