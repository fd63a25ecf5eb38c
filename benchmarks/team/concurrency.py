"""A load test: every member at once uploads, searches, replays and does a task, with no pause."""

import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from statistics import median
from typing import Any

from agent_memory.team.client.http import TeamClient
from agent_memory.team.protocol import Json
from agent_memory.team.server.backend import TEAM_SPACE
from benchmarks.figures import Figure, p95
from benchmarks.team.corpus import MEMBERS, PROJECTS, Batch, Corpus
from benchmarks.team.server import TIMEOUT_SECONDS, Server, removed_after

ROUNDS = 6
UPLOAD_TURNS = 10  # as a watcher sends them while a session goes on


def figures(server: Server, corpus: Corpus, query_texts: list[str]) -> list[Figure]:
    """Run the load, and return its errors, throughput and search times."""
    with server.backend.store(TEAM_SPACE).knowledge.reading() as sql:
        [(tasks_known,)] = sql.rows("SELECT coalesce(max(number), 0) FROM task_changes")
    load = _Load(query_texts, tasks_known)
    batches = [[corpus.batch(name, UPLOAD_TURNS) for _ in range(ROUNDS)] for name in MEMBERS]
    with ExitStack() as stack:
        stack.enter_context(removed_after(server, [each for some in batches for each in some]))
        teams = [stack.enter_context(server.member(name)) for name in MEMBERS]
        start = time.perf_counter()
        with ThreadPoolExecutor(len(teams)) as threads:
            list(threads.map(load.run_member, range(len(teams)), teams, batches))
        seconds = time.perf_counter() - start
    for error in load.errors[:5]:
        print(error)
    name = f"{len(MEMBERS)} members at once"
    searches = load.milliseconds["search"]
    calls = sum(map(len, load.milliseconds.values()))
    return [
        Figure(f"{name}: calls", calls),
        Figure(f"{name}: errors", len(load.errors), at_most=0),
        Figure(f"{name}: calls answered", calls / seconds, "a second"),
        Figure(f"{name}: search, median", median(searches or [0]), "ms"),
        Figure(f"{name}: search, p95", p95(searches or [0]), "ms"),
    ]


class _Load:
    """The calls that members make, with the errors and times of all of them."""

    def __init__(self, query_texts: list[str], tasks_known: int) -> None:
        self.errors: list[str] = []
        self.milliseconds: defaultdict[str, list[float]] = defaultdict(list)
        self._asked = query_texts
        self._tasks_known = tasks_known  # the last change that every machine has at the start

    def run_member(self, number: int, team: TeamClient, batches: list[Batch]) -> None:
        for count, batch in enumerate(batches, number * ROUNDS):
            project = PROJECTS[count % len(PROJECTS)]
            try:
                assert not self._timed_call(team, "upload", batch.body)["refused"]
                self._look_up(team, self._asked[count % len(self._asked)], project)
                if count % ROUNDS == number % ROUNDS:
                    self._do_task(team, project, batch.sessions[0])
            except Exception as error:  # every kind of error is counted
                self.errors.append(repr(error))

    def _look_up(self, team: TeamClient, query: str, project: str) -> None:
        found = self._timed_call(team, "search", {"query": query, "projects": [project]})["found"][
            "team"
        ]
        assert found["mode"] == "hybrid"
        hit = found["hits"][0]
        page = self._timed_call(team, "replay", {"id": hit["ref"], "around": 5})
        refs = [ref for _, _, ref, *_ in page["turns"]]
        texts = self._timed_call(
            team, "texts", {"scope": "team", "id": hit["session"], "refs": refs}
        )
        assert refs
        assert all(texts["texts"])

    def _do_task(self, team: TeamClient, project: str, session: str) -> None:
        caller = {"agent": "codex", "session": session, "project": project}
        known = {"member": team.settings.member, "cursors": {"team": self._tasks_known}}

        def do(action: str, **arguments: Any) -> Json:
            request = {"scope": "team", "action": action, "arguments": arguments, "caller": caller}
            reply = self._timed_call(team, "work", request | known)
            known["cursors"] = {"team": reply["changes"]["team"]["until"]}
            return reply["result"]

        task = do("create_task", title=f"Carry on {session}")["task"]["id"]
        do("claim_task", task=task)
        do("complete_task", task=task, summary="Done.")

    def _timed_call(self, team: TeamClient, operation: str, request: Json | bytes) -> Json:
        start = time.perf_counter()
        reply = team.ask(operation, request, TIMEOUT_SECONDS)
        self.milliseconds[operation].append(1000 * (time.perf_counter() - start))
        return reply
