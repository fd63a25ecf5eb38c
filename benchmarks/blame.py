"""Times `blame` for a line over MCP, in a project whose sessions are added to the history."""

import os
import subprocess
import time
from datetime import timedelta
from pathlib import Path
from statistics import median
from typing import NamedTuple

import anyio

from benchmarks.bench import Bench
from benchmarks.figures import Figure, Result, p95
from benchmarks.history.text import Text
from benchmarks.history.transcripts import START, ClaudeTranscript
from benchmarks.processes import BenchmarkError
from benchmarks.product import COMMAND, Product
from benchmarks.search import mcp_client

FILES = 20
SESSIONS = 150
COMMITS = 4  # of each session
BY_HAND_EVERY = 5  # such a commit is no session's, so blame looks everywhere and finds nothing
STATEMENTS = 12  # in the function that a commit adds
RUNS = 60
TARGET_MS = 150


class _Line(NamedTuple):
    """A line to ask about, and the request that led to it, unless it was written by hand."""

    place: str
    request: str | None


class Project:
    """A generated repository, and a history with the sessions that wrote most of it."""

    def __init__(self, folder: Path, seed: int) -> None:
        self.root = folder / "project"
        self.history = folder / "project-history"
        self._text = Text(seed)
        self._files = dict.fromkeys((f"src/module_{number}.py" for number in range(FILES)), "")
        self._lines: list[_Line] = []
        commits = []
        for number in range(SESSIONS):
            at = START + timedelta(days=number)
            transcript = ClaudeTranscript(self.history, self._text.id(), at=at)
            transcript.cwd = str(self.root)
            commits += [self._commit(transcript) for _ in range(COMMITS)]
            transcript.flush()
        self.root.mkdir()
        self._git("init", "--initial-branch=main")
        self._git("fast-import", stdin="".join(commits))
        self._git("reset", "--hard")
        self._asked = self._text.random.sample(self._lines, RUNS)

    def time_lines(self, product: Product) -> list[float]:
        """Ask a new MCP server about some lines, and return each answer's milliseconds."""

        async def ask() -> list[float]:
            times = []
            async with mcp_client([COMMAND], product.env, self.root) as client:
                for line in [self._asked[0], *self._asked]:  # the first call loads the code
                    start = time.perf_counter()
                    result = await client.call_tool("search", {"file": line.place})
                    times.append(1000 * (time.perf_counter() - start))
                    if (line.request or "No captured session") not in result.content[0].text:
                        raise BenchmarkError(f"{line.place}: {result.content[0].text[:300]}")
            return times[1:]

        return anyio.run(ask)

    def _commit(self, transcript: ClaudeTranscript) -> str:
        """Add a function to a file, and return the commit as `git fast-import` reads it."""
        name = self._text.name
        number = len(self._lines)
        path = self._text.random.choice(list(self._files))
        statements = (f"    {name()} = {name()}({name()}, {number})\n" for _ in range(STATEMENTS))
        function = f"def task_{number}():\n{''.join(statements)}\n\n"
        request = f"Add task number {number}." if number % BY_HAND_EVERY else None
        if request:
            transcript.prompt(request)
            transcript.call(f"rg {name()} > /tmp/found.txt", self._text.code(2000))
            transcript.edit(f"{self.root}/{path}", "", function)
            transcript.reply(self._text.prose(90))
        line = self._files[path].count("\n") + 1 + STATEMENTS // 2
        self._lines.append(_Line(f"{path}:{line}", request))
        self._files[path] += function
        transcript.at += timedelta(minutes=10)
        committer = f"benchmark <b@example.com> {transcript.at.timestamp():.0f} +0000"
        return (
            f"commit refs/heads/main\ncommitter {committer}\ndata <<END\nAdd task {number}\nEND\n"
            f"M 100644 inline {path}\ndata <<END\n{self._files[path]}END\n"
        )

    def _git(self, *arguments: str, stdin: str = "") -> None:
        environment = {"PATH": os.defpath, "HOME": str(self.root)}
        command = ["git", "-C", str(self.root), *arguments]
        subprocess.run(
            command, input=stdin.encode(), env=environment, capture_output=True, check=True
        )


def run(bench: Bench) -> Result:
    """Capture the history with the project's sessions, and return the timings."""
    with bench.scratch() as folder:
        project = Project(folder, bench.seed)
        product = Product(folder)
        product.add_roots([bench.history, project.history])
        product.timed_ingest()
        times = project.time_lines(product)
    figures = [
        Figure("A line over MCP, median", median(times), "ms", TARGET_MS),
        Figure("A line over MCP, p95", p95(times), "ms", TARGET_MS),
    ]
    added = f"{SESSIONS} sessions and {SESSIONS * COMMITS} commits to {FILES} files"
    asked = f"{RUNS} lines, of which about one in {BY_HAND_EVERY} is no session's"
    return Result(figures, f"{bench.label}, and a project of {added}. {asked}")
