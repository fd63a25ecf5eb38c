"""From an agent's append to its being found by keyword."""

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
PATIENCE_SECONDS = 120
_OTHER_SESSIONS = "SELECT 1 FROM sessions WHERE native_id != 'live' LIMIT 1"


class _Agent:
    """Says a word that nobody has said, and looks for it until it is found."""

    def __init__(self, transcript: ClaudeTranscript, search: Callable[[str], list[Json]]) -> None:
        self._transcript = transcript
        self._search = search
        self._words = (f"needle{number}x" for number in count())

    def delay_ms(self, pause: float = 0) -> float:
        word = next(self._words)
        self._transcript.reply(f"The failing test is {word}, and I will look at it next.")
        start = time.perf_counter()
        self._transcript.flush()
        while not self._search(word):
            if time.perf_counter() - start > PATIENCE_SECONDS:
                raise BenchmarkError(f"An append was not searchable after {PATIENCE_SECONDS} s.")
            time.sleep(POLL_SECONDS)
        delay = time.perf_counter() - start
        time.sleep(pause)
        return 1000 * delay


def run(bench: Bench) -> Result:
    pause, vectors = random.Random(bench.seed).uniform, bench.vectors
    with bench.scratch() as folder:
        product = Product(folder, bench.models)
        transcript = ClaudeTranscript(product.home, "live")
        transcript.prompt("Why is the build red?")
        transcript.flush()
        product.timed_ingest()
        product.add_roots([bench.history])
        with product.searching("keyword") as search:
            search("build")  # its own start is no part of the delay
            agent, backfill = _Agent(transcript, search), []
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
        *_figures("Spaced", spaced),
        *_figures("Back to back", rapid),
        *_figures("During a backfill", backfill),
        Figure(f"After a quiet spell, worst of {QUIET_APPENDS}", max(late), "ms"),
    ]
    appends = (
        f"{len(spaced)} spaced, {len(rapid)} back to back, {len(backfill)} during the backfill"
    )
    too_few = ", which is too few for a figure" * (len(backfill) < FEWEST_APPENDS)
    return Result(figures, f"{bench.label}. Appends: {appends}{too_few}")


def _figures(name: str, delays: list[float]) -> list[Figure]:
    if len(delays) < FEWEST_APPENDS:
        return []
    return [
        Figure(f"{name}, median", median(delays), "ms"),
        Figure(f"{name}, p95", p95(delays), "ms", at_most=TARGET_MS),
    ]
