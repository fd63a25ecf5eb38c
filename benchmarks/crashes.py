"""Checks that an ingest killed many times ends with the same store as an undisturbed one."""

import hashlib
import json
import random
import sqlite3
import subprocess
import time
from collections import Counter, defaultdict
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from benchmarks.bench import Bench
from benchmarks.figures import Figure, Result
from benchmarks.history.generator import generate
from benchmarks.processes import BenchmarkError
from benchmarks.product import Product, link_history, total_bytes, transcripts
from sinks.tokenizer import prepare_for_index

# Capture is fast, so it needs a large history for a kill to interrupt it. Embedding is slow.
CAPTURE_MEGABYTES_PER_KILL = 6
EMBEDDING_MEGABYTES_PER_KILL = 1
EMBEDDING_SHARE = 0.2
STARTUP_SHARE = 0.1
ORPHAN_SECONDS = 5
HANG_SECONDS = 60


@dataclass
class Outcome:
    """What a series of kills interrupted, and the faults that it caused."""

    kills: Counter[str] = field(default_factory=Counter)  # by what each interrupted
    left_behind: list[str] = field(default_factory=list)  # command lines
    differences: list[str] = field(default_factory=list)


def run(bench: Bench) -> Result:
    """Kill ingesters during capture and during embedding, and count the faults."""
    embedding_kills = round(bench.kills * EMBEDDING_SHARE)
    trials = [
        (bench.kills - embedding_kills, CAPTURE_MEGABYTES_PER_KILL, None),
        (embedding_kills, EMBEDDING_MEGABYTES_PER_KILL, bench.models),
    ]
    outcomes = []
    sizes = []
    for count, megabytes, models in trials:
        if count:
            with bench.scratch() as folder:
                outcomes.append(crash(folder, count, count * megabytes, bench.seed, models))
            size = f"{count * megabytes:,} MB"
            sizes.append(f"{size} with real embedding" if models else size)
    kills = sum((outcome.kills for outcome in outcomes), Counter[str]())
    left_behind = [each for outcome in outcomes for each in outcome.left_behind]
    differences = [each for outcome in outcomes for each in outcome.differences]
    for fault in [*left_behind, *differences]:
        print(fault)
    figures = [
        Figure("Kills", kills.total(), at_least=100),
        *(Figure(f"Of those, {moment}", count) for moment, count in kills.most_common()),
        Figure("Differences from a clean run", len(differences), at_most=0),
        Figure("Processes left behind", len(left_behind), at_most=0),
    ]
    return Result(figures, f"Generated histories of {' and '.join(sizes)}, seed {bench.seed}")


def crash(
    folder: Path, kills: int, megabytes: float, seed: int, models: Path | None = None
) -> Outcome:
    """Kill ingesters while a history grows, let one finish, and compare with a clean run.

    The ingesters also embed if `models` is given.
    """
    history = folder / "history"
    rng = random.Random(seed)
    outcome = Outcome()
    generate(history, megabytes, seed)
    ingest = ["ingest"] if models else ["ingest", "--no-embed"]
    clean = Product(folder / "clean", models)
    crashed = Product(folder / "crashed", models)
    link_history(history, clean.home)
    seconds_per_step = _seconds_of_work(clean, ingest) / kills
    growth = _GrowingHistory(history, crashed.home, rng)
    for step in range(kills):
        growth.grow_to((step + 1) / kills)
        command = [*ingest, *rng.choice([[], ["--watch"]])]
        # A watcher never ends by itself, so use one if the pass finished before the kill.
        while not (moment := _start_and_kill(crashed, command, seconds_per_step, rng)):
            command = [*ingest, "--watch"]
        outcome.kills[moment] += 1
        outcome.left_behind += _kill_orphans(crashed)
    crashed.run(*ingest)
    outcome.left_behind += _kill_orphans(crashed)
    outcome.differences = differences(clean, crashed)
    return outcome


class _GrowingHistory:
    """Copies a history into a home in pieces, a few files at a time, stopping in mid-line."""

    FILES_AT_ONCE = 4
    LARGEST_PIECE = 500_000

    def __init__(self, history: Path, home: Path, rng: random.Random) -> None:
        self._history = history
        self._home = home
        self._rng = rng
        self._unfinished = transcripts(history)
        rng.shuffle(self._unfinished)
        self._total = total_bytes(self._unfinished)
        self._written = 0

    def grow_to(self, share: float) -> None:
        """Append pieces until this share of the history's bytes has been copied."""
        while self._written < share * self._total:
            source = self._rng.choice(self._unfinished[: self.FILES_AT_ONCE])
            target = self._home / source.relative_to(self._history)
            target.parent.mkdir(parents=True, exist_ok=True)
            with source.open("rb") as original, target.open("ab") as copy:
                original.seek(copy.tell())
                self._written += copy.write(original.read(self._rng.randint(1, self.LARGEST_PIECE)))
                if not original.read(1):
                    self._unfinished.remove(source)


def _seconds_of_work(product: Product, command: list[str]) -> float:
    """Run the command, and return the time from its opening the store to its exit."""
    with product.start(*command) as process:
        _wait_for_open_store(product, process)
        start = time.monotonic()
    if process.returncode:
        raise BenchmarkError(f"The clean run exited {process.returncode}.")
    return time.monotonic() - start


def _start_and_kill(
    product: Product, command: list[str], work: float, rng: random.Random
) -> str | None:
    """Start the command and kill it at a random moment, in proportion to `work` seconds.

    Return what the kill interrupted, or None if the command had already finished.
    """
    in_startup = rng.random() < STARTUP_SHARE
    share = rng.random()
    with product.start(*command) as process:
        try:
            if not in_startup:  # timed from the start, most kills would only interrupt imports
                _wait_for_open_store(product, process)
            # Somewhat longer than a step takes, since each killed run leaves work to the next.
            time.sleep(share * (0.5 if in_startup else 1.5 * work))
            commands = _command_lines(product.processes())
        finally:
            process.kill()
    if process.returncode == 0:
        return None
    if process.returncode > 0:
        raise BenchmarkError(f"`{' '.join(command)}` exited {process.returncode} by itself.")
    if in_startup:
        return "in the first half second"
    if any("embedding.worker" in each for each in commands):
        return "while the embedder ran"
    agents = product.json("status")["agents"].values()
    is_behind = any(agent["sessions_behind"] for agent in agents)
    return "with capture unfinished" if is_behind else "just after capture"


def _wait_for_open_store(product: Product, process: subprocess.Popen[str]) -> None:
    ingester = psutil.Process(process.pid)
    deadline = time.monotonic() + HANG_SECONDS
    while process.poll() is None:
        with suppress(psutil.Error):
            if any(file.path == str(product.store.history) for file in ingester.open_files()):
                return
        if time.monotonic() > deadline:
            raise BenchmarkError(f"The store was not opened in {HANG_SECONDS} s.")
        time.sleep(0.002)


def _kill_orphans(product: Product) -> list[str]:
    """Kill the processes that do not end by themselves, and return their command lines."""
    with suppress(BenchmarkError):
        product.wait_until_quiet(ORPHAN_SECONDS)
    orphans = product.processes()
    commands = _command_lines(orphans)
    for orphan in orphans:
        with suppress(psutil.NoSuchProcess):
            orphan.kill()
    return commands


def _command_lines(processes: list[psutil.Process]) -> list[str]:
    commands = []
    for process in processes:
        with suppress(psutil.Error):
            commands.append(" ".join(process.cmdline()))
    return commands


def differences(clean: Product, other: Product) -> list[str]:
    """Describe each way in which the other store differs from the clean one, or is damaged."""
    expected, actual = _export_digests(clean), _export_digests(other)
    names = sorted(expected.keys() | actual.keys())
    found = [f"{name} differs" for name in names if expected.get(name) != actual.get(name)]
    checks = {
        "the vectors differ": _vectors(clean) == _vectors(other),
        "the backlog differs": clean.json("status")["backlog"] == other.json("status")["backlog"],
        "the database is damaged": other.query("PRAGMA integrity_check") == [("ok",)],
        "the full-text index disagrees with the messages": _index_agrees(other),
    }
    return found + [fault for fault, holds in checks.items() if not holds]


def _export_digests(product: Product) -> dict[str, str]:
    """Return a digest of each exported session.

    Sessions are compared one by one because their order depends on the order of capture.
    """
    digests = defaultdict(hashlib.sha256)
    with product.start("export", stdout=subprocess.PIPE) as process:
        assert process.stdout
        for line in process.stdout:
            record = json.loads(line)
            digests[record.get("session") or record.get("id", "header")].update(line.encode())
    if process.returncode:
        raise BenchmarkError(f"`export` exited {process.returncode}.")
    return {session: digest.hexdigest() for session, digest in digests.items()}


def _vectors(product: Product) -> list[tuple[str, int, bytes]]:
    sql = "SELECT text, start, data FROM vectors LEFT JOIN messages USING (turn) ORDER BY 1, 2"
    return product.query(sql)


def _index_agrees(product: Product) -> bool:
    """Return whether the full-text index matches the messages.

    The index keeps no text, so it is compared word by word with a newly built one.
    """
    [(create,)] = product.query("SELECT sql FROM sqlite_master WHERE name = 'words'")
    messages = product.query("SELECT turn, text FROM messages")
    with closing(sqlite3.connect("", uri=True)) as db:
        db.execute("ATTACH ? AS store", (f"{product.store.history.as_uri()}?mode=ro",))
        db.execute(create)
        rows = ((turn, prepare_for_index(text)) for turn, text in messages)
        db.executemany("INSERT INTO main.words (rowid, text) VALUES (?, ?)", rows)

        def occurrences(schema: str) -> list[object]:
            table = f"temp.{schema}_words"
            db.execute(f"CREATE VIRTUAL TABLE {table} USING fts5vocab({schema}, words, instance)")
            return db.execute(f"SELECT term, doc, offset FROM {table}").fetchall()

        return occurrences("main") == occurrences("store")
