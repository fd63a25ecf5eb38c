"""Runs the installed command in a scratch home with a scratch store."""

import json
import os
import sqlite3
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import psutil

from agent_memory.core.home import Home
from benchmarks.processes import BenchmarkError, Cost, check_status, measure, wait_until

COMMAND = str(Path(sys.executable).with_name("agent-memory"))
AGENT_FOLDERS = {"claude-code": ".claude", "codex": ".codex"}
INHERITED_VARIABLES = ("HF_", "SSL_", "REQUESTS_CA_", "CURL_CA_")  # for downloading the model

Json = dict[str, Any]


class Product:
    """One installation of Agent Memory, whose home and store are inside a scratch folder."""

    def __init__(self, folder: Path, models: Path | None = None) -> None:
        """Create the home and the store. `models` is a folder of prepared models to share."""
        self.home = folder.resolve() / "home"
        self.store = Home(folder.resolve() / "store")
        self.home.mkdir(parents=True, exist_ok=True)
        self.store.create()
        if models and not self.store.models.is_symlink():
            self.store.models.symlink_to(models)
        # Built from nothing, so that no variable can lead to real agents' files.
        self.env = {
            "HF_HOME": str(Path.home() / ".cache/huggingface"),
            **{
                name: value
                for name, value in os.environ.items()
                if name.startswith(INHERITED_VARIABLES)
            },
            "HOME": str(self.home),
            "AGENT_MEMORY_HOME": str(self.store.folder),
            "PATH": os.defpath,
            "LANG": "C.UTF-8",
        }

    def add_roots(self, histories: Sequence[Path]) -> None:
        """Configure capture of these histories, leaving the home's own agent folders writable."""
        roots = (
            f"{agent} = {json.dumps([str(history / folder) for history in histories])}\n"
            for agent, folder in AGENT_FOLDERS.items()
        )
        self.store.config.write_text("[roots]\n" + "".join(roots))

    def run(self, *arguments: str, stdin: str = "", cwd: Path | None = None) -> str:
        """Run a command and return its output. Raise BenchmarkError if it fails."""
        command = [COMMAND, *arguments]
        done = subprocess.run(
            command,
            input=stdin,
            env=self.env,
            cwd=cwd or self.home,
            capture_output=True,
            encoding="utf-8",
        )
        check_status(command, done.returncode, done.stderr)
        return done.stdout

    def json(self, *arguments: str, cwd: Path | None = None) -> Json:
        """Run a command with `--json`, and return its parsed output."""
        return json.loads(self.run(*arguments, "--json", cwd=cwd))

    def start(self, *arguments: str, **streams: Any) -> subprocess.Popen[str]:
        """Start a command without waiting for it. Its output is discarded by default."""
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL} | streams
        return subprocess.Popen(
            [COMMAND, *arguments], env=self.env, cwd=self.home, encoding="utf-8", **streams
        )

    def timed_ingest(self) -> Cost:
        """Run one pass without embedding, and return its cost. Fail if it left out a file."""
        cost = measure([COMMAND, "ingest", "--no-embed", "--json"], self.env, self.home)
        if failures := json.loads(cost.output)["failures"]:
            raise BenchmarkError(f"{len(failures)} files were not captured: {failures[0]}")
        return cost

    @contextmanager
    def watching(self) -> Iterator[psutil.Process]:
        """Run a watcher, and yield its process. The log is emptied first, for `has_caught_up`."""
        self.store.log.write_text("")
        with self.start("ingest", "--watch") as watcher:
            try:
                yield psutil.Process(watcher.pid)
            finally:
                watcher.terminate()

    @contextmanager
    def serving(self) -> Iterator[tuple[str, psutil.Process]]:
        """Run `serve` on a free port, and yield its sign-in link and its process."""
        with self.start("serve", "--port", "0", stdout=subprocess.PIPE) as server:
            try:
                assert server.stdout
                if not (link := server.stdout.readline().strip()):
                    raise BenchmarkError("`serve` did not start.")
                yield link, psutil.Process(server.pid)
            finally:
                server.terminate()

    def has_caught_up(self) -> bool:
        """Return whether the watcher has logged the end of its backfill."""
        return "Caught up" in self.store.log.read_text()

    @contextmanager
    def searching(self, mode: str, limit: int = 10) -> Iterator[Callable[[str], list[Json]]]:
        """Yield a function from a query to its hits, backed by one running `search --stdin`."""
        arguments = ("search", "--stdin", "--json", "--mode", mode, "--limit", str(limit))
        with self.start(*arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

            def search(query: str) -> list[Json]:
                assert process.stdin
                assert process.stdout
                print(*query.split(), file=process.stdin, flush=True)
                return parse_hits(process.stdout.readline(), mode)

            yield search

    def search_all(self, queries: Sequence[str], *options: str) -> list[Json]:
        """Return the whole JSON result of a search for each query, in order."""
        lines = "".join(" ".join(query.split()) + "\n" for query in queries)
        output = self.run("search", "--stdin", "--json", *options, stdin=lines)
        return [json.loads(line) for line in output.split("\n") if line]

    def processes(self) -> list[psutil.Process]:
        """Return this installation's processes, including orphans and detached passes.

        They are recognized by their working directory: all of them inherit the scratch home.
        """
        return [each for each in psutil.process_iter(["cwd"]) if each.info["cwd"] == str(self.home)]

    def wait_until_quiet(self, seconds: float = 60) -> None:
        """Wait until all of this installation's processes have ended."""
        wait_until(lambda: not self.processes(), "every process to end", seconds)

    def query(self, sql: str) -> list[Any]:
        """Return the rows of a read-only query on the history database."""
        with closing(sqlite3.connect(f"{self.store.history.as_uri()}?mode=ro", uri=True)) as db:
            return db.execute(sql).fetchall()

    def messages(self) -> list[str]:
        """Return every message's text, sorted so that the order of capture does not matter."""
        return sorted(text for (text,) in self.query("SELECT text FROM messages"))


def parse_hits(reply: str, mode: str) -> list[Json]:
    """Return the hits in a search's JSON reply, which must have used the given mode.

    Search falls back to keywords when it must, and that would pass for a fast hybrid search.
    """
    answer = json.loads(reply or "{}")
    if "error" in answer or answer.get("mode") != mode:
        raise BenchmarkError(f"A {mode} search was answered with: {reply[-300:] or 'nothing'}")
    return answer["hits"]


def link_history(history: Path, home: Path) -> None:
    """Link a history's agent folders into a home, so that capture finds them with no config."""
    for folder in AGENT_FOLDERS.values():
        (home / folder).unlink(missing_ok=True)
        (home / folder).symlink_to(history / folder)


def transcripts(history: Path) -> list[Path]:
    """Return the Claude Code and Codex transcript files in a history, sorted by path."""
    folders = (".claude/projects", ".codex/sessions", ".codex/archived_sessions")
    return sorted(file for folder in folders for file in (history / folder).rglob("*.jsonl"))


def total_bytes(files: Sequence[Path]) -> int:
    """Return the total size of the files."""
    return sum(file.stat().st_size for file in files)
