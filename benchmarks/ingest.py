"""Measures a first import, and a pass in which nothing has changed."""

import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import mean, median

from benchmarks import floor
from benchmarks.bench import Bench
from benchmarks.figures import Figure, Result
from benchmarks.processes import Cost, measure
from benchmarks.product import Product, link_history, transcripts

REPEATS = 5
CPU_RATIO = "Cold ingest, CPU against the floor"


def run(bench: Bench) -> Result:
    """Report the median of several imports, and one import by the peer if there is one."""
    warm_page_cache(transcripts(bench.history))
    repeats = []
    for _ in range(REPEATS):  # the floor alone varies by a third from one minute to the next
        with bench.scratch() as folder:
            product = Product(folder)
            link_history(bench.history, product.home)
            repeats.append(
                _measure_once(bench, folder, product.timed_ingest, product.store.store_bytes)
            )
    samples_by_figure = list(zip(*repeats, strict=True))
    figures = [
        replace(samples[0], value=median(f.value for f in samples)) for samples in samples_by_figure
    ]
    ratios = sorted(each.value for repeat in repeats for each in repeat if each.name == CPU_RATIO)
    basis = f"{bench.label}. Medians of {REPEATS} rounds, which ranged from {ratios[0]:.2f} to"
    basis += f" {ratios[-1]:.2f} times the floor"
    if not (peer := bench.installed_peer):
        return Result(figures, basis)
    peer.empty_store()
    with bench.scratch() as folder:
        theirs = _measure_once(bench, folder, peer.sync, peer.store_bytes)
        pairs = zip(figures, theirs, strict=True)
        figures = [replace(ours, peer=their.value) for ours, their in pairs]
        return Result(figures, f"{basis}. The peer is {peer.version()}, in one round")


def warm_page_cache(files: list[Path]) -> None:
    """Read the files once, so that no figure depends on the speed of the disk."""
    for file in files:
        file.read_bytes()


def _measure_once(
    bench: Bench, folder: Path, ingest: Callable[[], Cost], store_bytes: Callable[[], int]
) -> list[Figure]:
    """Time a cold ingest between two runs of the floor, then passes with nothing changed."""
    before = _floor_seconds(bench.history, folder)
    cold = ingest()
    after = _floor_seconds(bench.history, folder)
    floor_seconds = mean([before, after])
    share = 100 * store_bytes() / bench.history_bytes
    unchanged = median(ingest().wall for _ in range(REPEATS))
    return [
        Figure("Floor before, CPU", before, "s"),
        Figure("Floor after, CPU", after, "s"),
        Figure("Cold ingest, CPU of all processes", cold.cpu, "s"),
        Figure(CPU_RATIO, cold.cpu / floor_seconds, "×", at_most=3),
        Figure("Cold ingest, wall time", cold.wall, "s"),
        Figure("Cold ingest, wall against the floor", cold.wall / floor_seconds, "×", at_most=1.75),
        Figure("Cold ingest, cores used", cold.cpu / cold.wall),
        Figure("Peak memory, all processes", cold.peak_mb, "MB", at_most=250),
        Figure("Store without vectors, share of the source", share, "%", at_most=27),
        Figure("A pass with nothing changed", unchanged, "s", at_most=0.4),
    ]


def _floor_seconds(history: Path, folder: Path) -> float:
    listing = folder / "files.txt"
    listing.write_text("\n".join(map(str, transcripts(history))))
    return measure([sys.executable, "-I", floor.__file__, listing], {}, folder).cpu
