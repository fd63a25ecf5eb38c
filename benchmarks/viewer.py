"""How long the viewer's pages take in a real browser, from asking for one to its being drawn."""

import random
from itertools import chain
from pathlib import Path
from statistics import median
from typing import NamedTuple
from urllib.parse import urlencode

from playwright.sync_api import Page

from benchmarks.bench import Bench
from benchmarks.browser import chromium
from benchmarks.figures import MB, Figure, Result, p95
from benchmarks.processes import BenchmarkError
from benchmarks.product import Product, transcripts
from benchmarks.queries import queries
from pipeline.refs import format_ref

SESSION_BYTES = 40 * MB
TARGET_MS = 300
VISITS = 20
QUERIES_PER_KIND = 10

# Drawn: the whole document is in, its scripts have run, and it has been painted.
_TIMES = """() => new Promise((resolve) => new PerformanceObserver((list) => {
  const [page] = performance.getEntriesByType("navigation");
  for (const paint of list.getEntriesByName("first-contentful-paint")) {
    resolve([page.responseEnd, Math.max(paint.startTime, page.domContentLoadedEventEnd)]);
  }
}).observe({ type: "paint", buffered: true }))"""


class Visit(NamedTuple):
    answered: float
    drawn: float


def run(bench: Bench) -> Result:
    product = bench.searchable
    kinds = queries(product.messages(), bench.seed).values()
    asked = chain(*(some[:QUERIES_PER_KIND] for some in kinds))
    file = min(transcripts(bench.history), key=_distance_from_the_target)
    name, refs = _session_of(product, file)
    size = f"{file.stat().st_size / MB:.0f} MB"
    cited = random.Random(bench.seed).choices(refs, k=VISITS)
    pages = {
        "A search page": ([f"/search?{urlencode({'q': query})}" for query in asked], ".row"),
        f"A {size} session's first screen": ([f"/sessions/{name}"] * VISITS, ".turn"),
        "The same, opened at a hit": ([f"/turns/{ref}" for ref in cited], ".focus"),
    }
    figures = []
    with product.serving() as (link, _), chromium(product.home) as browser:
        page = browser.new_page(base_url=link)
        page.goto(link)
        for label, (addresses, proof) in pages.items():
            first, *visits = (_visit(page, each, proof) for each in [addresses[-1], *addresses])
            answered, drawn = zip(*visits, strict=True)
            figures += [
                Figure(f"{label}, answered, p95", p95(answered), "ms", TARGET_MS),
                Figure(f"{label}, drawn, median", median(drawn), "ms", TARGET_MS),
                Figure(f"{label}, drawn, p95", p95(drawn), "ms", TARGET_MS),
                Figure(f"{label}, drawn, a new server's first", first.drawn, "ms"),
            ]
        lists = [_visit(page, "/", ".row").drawn for _ in range(VISITS)]
        figures.append(Figure("The list of sessions, drawn, median", median(lists), "ms"))
    searches = len(pages["A search page"][0])
    basis = f"{searches} hybrid searches and {VISITS} visits to each other page, in Chromium"
    return Result(figures, f"{bench.label}, with synthetic vectors. {basis} on the same cores")


def _distance_from_the_target(file: Path) -> tuple[bool, int]:
    size = file.stat().st_size
    return size < SESSION_BYTES, abs(size - SESSION_BYTES)


def _session_of(product: Product, file: Path) -> tuple[str, list[str]]:
    """Its id, and the refs of its messages."""
    sessions = product.query("SELECT id, name, tag, native_id FROM sessions")
    id, name, tag, _ = next(each for each in sessions if each[-1] in file.name)
    rows = product.query(
        f"SELECT ref FROM turns JOIN messages ON turn = id WHERE session = {id} ORDER BY position"
    )
    return name, [format_ref(tag, ref) for (ref,) in rows]


def _visit(page: Page, address: str, proof: str) -> Visit:
    """A page of errors, or a search that fell back to keywords, would pass for a fast one."""
    answer = page.goto(address)
    visit = Visit(*page.evaluate(_TIMES))
    if not (answer and answer.ok and page.locator(proof).count()) or page.query_selector("#mode"):
        raise BenchmarkError(f"{address} showed: {page.inner_text('main')[-300:]}")
    return visit
