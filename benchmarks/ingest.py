"""A first import, and a pass with nothing changed."""

import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import mean, median

from benchmarks import floor
from benchmarks.bench import Bench
from benchmarks.figures import Figure, Result
from benchmarks.peer import Peer
from benchmarks.processes import Cost, measure
from benchmarks.product import Product, link_history, transcripts

REPEATS = 5


def run(bench: Bench) -> Result:
    warm(transcripts(bench.history))
    rounds = []
    for _ in range(REPEATS):  # the floor alone varies by a third from one minute to the next
        with bench.scratch() as folder:
            product = Product(folder)
            link_history(bench.history, product.home)
            rounds.append(_figures(bench, folder, product.timed_ingest, product.store.store_bytes))
    each_figure = list(zip(*rounds, strict=True))
    figures = [replace(same[0], value=median(f.value for f in same)) for same in each_figure]
    ratios = sorted(each.value for same in each_figure for each in same if each.unit == "×")
    note = f"{bench.label}. Medians of {REPEATS} rounds, which ranged from {ratios[0]:.2f} to"
    note += f" {ratios[-1]:.2f} times the floor"
    if not bench.peer:
        return Result(figures, note)
    with bench.scratch() as folder:
        peer = Peer(bench.peer, bench.history, folder)
        theirs = _figures(bench, folder, lambda: peer.run("sync"), peer.store_bytes)
        pairs = zip(figures, theirs, strict=True)
        figures = [replace(ours, peer=their.value) for ours, their in pairs]
        return Result(figures, f"{note}. The peer is {peer.version()}, in one round")


def warm(files: list[Path]) -> None:
    """Into the page cache, so that no figure is the disk's."""
    for file in files:
        file.read_bytes()


def _figures(
    bench: Bench, folder: Path, ingest: Callable[[], Cost], store_bytes: Callable[[], int]
) -> list[Figure]:
    before = _floor_seconds(bench.history, folder)
    cold = ingest()
    after = _floor_seconds(bench.history, folder)
    share = 100 * store_bytes() / bench.history_bytes
    unchanged = median(ingest().wall for _ in range(REPEATS))
    return [
        Figure("Floor before, CPU", before, "s"),
        Figure("Floor after, CPU", after, "s"),
        Figure("Cold ingest, CPU", cold.cpu, "s"),
        Figure("Cold ingest, CPU against the floor", cold.cpu / mean([before, after]), "×", 3),
        Figure("Cold ingest, wall time", cold.wall, "s"),
        Figure("Cold ingest, cores used", cold.cpu / cold.wall),
        Figure("Peak memory, all processes", cold.peak_mb, "MB", at_most=250),
        Figure("Store without vectors, share of the source", share, "%", at_most=25),
        Figure("A pass with nothing changed", unchanged, "s", at_most=0.4),
    ]


def _floor_seconds(history: Path, folder: Path) -> float:
    listing = folder / "files.txt"
    listing.write_text("\n".join(map(str, transcripts(history))))
    return measure([sys.executable, "-I", floor.__file__, listing], {}, folder).cpu
