"""Measures the delay from an agent's appending a turn until keyword search finds it."""

import random
import time
from collections.abc import Callable
from itertools import count
from statistics import median

from benchmarks.bench import Bench
from benchmarks.figures import Figure, Result, p95
from benchmarks.history.transcripts import ClaudeTranscript
from benchmarks.processes import BenchmarkError, wait_until
from benchmarks.product import Json, Product

TARGET_MS = 250
SPACED_APPENDS = 40
BACK_TO_BACK_APPENDS = 100
QUIET_APPENDS = 6
QUIET_SECONDS = 11  # by then the watcher asks for events as seldom as it ever does
FEWEST_APPENDS = 20  # below this, a p95 is only the largest value
POLL_SECONDS = 0.005
TIMEOUT_SECONDS = 120
_OTHER_SESSIONS = "SELECT 1 FROM sessions WHERE native_id != 'live' LIMIT 1"


class _Agent:
    """A simulated agent that appends to a transcript and searches for what it wrote."""

    def __init__(self, transcript: ClaudeTranscript, search: Callable[[str], list[Json]]) -> None:
        self._transcript = transcript
        self._search = search
        self._words = (f"needle{number}x" for number in count())

    def delay_ms(self, pause: float = 0) -> float:
        """Append a unique word and return the time until it is found, then sleep for `pause`."""
        word = next(self._words)
        self._transcript.reply(f"The failing test is {word}, and I will look at it next.")
        start = time.perf_counter()
        self._transcript.flush()
        while not self._search(word):
            if time.perf_counter() - start > TIMEOUT_SECONDS:
                raise BenchmarkError(f"An append was not searchable after {TIMEOUT_SECONDS} s.")
            time.sleep(POLL_SECONDS)
        delay = time.perf_counter() - start
        time.sleep(pause)
        return 1000 * delay


def run(bench: Bench) -> Result:
    """Time appends during a backfill, spaced out, back to back and after a quiet spell."""
    pause = random.Random(bench.seed).uniform
    vectors = bench.vectors
    with bench.scratch() as folder:
        product = Product(folder, bench.models)
        transcript = ClaudeTranscript(product.home, "live")
        transcript.prompt("Why is the build red?")
        transcript.flush()
        product.timed_ingest()
        product.add_roots([bench.history])
        with product.searching("keyword") as search:
            search("build")  # keep the search process's start-up out of the delays
            agent = _Agent(transcript, search)
            backfill = []
            with product.watching():
                wait_until(lambda: product.query(_OTHER_SESSIONS), "the backfill to begin")
                while not product.has_caught_up():
                    backfill.append(agent.delay_ms(pause(0, 0.1)))
                vectors.fill(product)
                spaced = [agent.delay_ms(pause(0.3, 0.9)) for _ in range(SPACED_APPENDS)]
                rapid = [agent.delay_ms() for _ in range(BACK_TO_BACK_APPENDS)]
                time.sleep(QUIET_SECONDS)
                late = [agent.delay_ms(QUIET_SECONDS + pause(0, 1)) for _ in range(QUIET_APPENDS)]
    figures = [
        *_delay_figures("Spaced", spaced),
        *_delay_figures("Back to back", rapid),
        *_delay_figures("During a backfill", backfill),
        Figure(f"After a quiet spell, worst of {QUIET_APPENDS}", max(late), "ms"),
    ]
    appends = (
        f"{len(spaced)} spaced, {len(rapid)} back to back, {len(backfill)} during the backfill"
    )
    basis = f"{bench.label}. Appends: {appends}"
    if len(backfill) < FEWEST_APPENDS:
        basis += ", which is too few for a figure"
    return Result(figures, basis)


def _delay_figures(name: str, delays: list[float]) -> list[Figure]:
    if len(delays) < FEWEST_APPENDS:
        return []
    return [
        Figure(f"{name}, median", median(delays), "ms"),
        Figure(f"{name}, p95", p95(delays), "ms", at_most=TARGET_MS),
    ]
