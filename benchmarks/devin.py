"""Measures whether a pass over Devin's database costs only as much as the changed session."""

from contextlib import closing
from statistics import median

from benchmarks.bench import Bench
from benchmarks.figures import MB, Figure, Result
from benchmarks.history.devin import DevinDatabase
from benchmarks.processes import BenchmarkError, Cost
from benchmarks.product import Product

REPEATS = 5


def run(bench: Bench) -> Result:
    """Time a cold ingest, then passes with no session, a median one and the largest changed."""
    with bench.scratch() as folder:
        product = Product(folder)
        with closing(DevinDatabase(product.home, bench.seed)) as devin:
            devin.fill(bench.megabytes)
            size = devin.path.stat().st_size
            by_size = sorted(devin.sizes, key=devin.sizes.__getitem__)
            typical, largest = by_size[len(by_size) // 2], by_size[-1]

            def passes_after_changing(id: str | None) -> list[Cost]:
                costs = []
                for _ in range(REPEATS):
                    if id:
                        devin.add_exchange(id)
                    costs.append(product.timed_ingest())
                return costs

            cold = product.timed_ingest()
            figures = [
                Figure("Cold ingest, CPU", cold.cpu, "s"),
                Figure("Cold ingest, wall time", cold.wall, "s"),
                Figure("Cold ingest, peak memory", cold.peak_mb, "MB"),
            ]
            cases = {"nothing": None, "the median session": typical, "the largest session": largest}
            for name, id in cases.items():
                cpu = median(cost.cpu for cost in passes_after_changing(id))
                figures.append(Figure(f"A pass with {name} changed, CPU", cpu, "s"))
            if (stored := product.json("status")["messages"]) != devin.messages:
                raise BenchmarkError(f"{stored} of {devin.messages} messages were captured.")
    basis = (
        f"Generated database of {size / MB:,.0f} MB and {len(by_size):,} sessions; the median has"
        f" {devin.sizes[typical] / MB:.1f} MB and the largest {devin.sizes[largest] / MB:.1f} MB"
    )
    return Result(figures, basis)
