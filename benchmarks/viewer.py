"""Measures how long the viewer's pages take in a real browser, from request to first paint."""

import random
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

# Drawn: the document has loaded, its scripts have run, and it has been painted.
_TIMES = """() => new Promise((resolve) => new PerformanceObserver((list) => {
  const [page] = performance.getEntriesByType("navigation");
  for (const paint of list.getEntriesByName("first-contentful-paint")) {
    resolve([page.responseEnd, Math.max(paint.startTime, page.domContentLoadedEventEnd)]);
  }
}).observe({ type: "paint", buffered: true }))"""


class Visit(NamedTuple):
    """The milliseconds until a page's response had arrived, and until it was drawn."""

    answered: float
    drawn: float


def run(bench: Bench) -> Result:
    """Time the search page, a large session's page and the list of sessions."""
    product = bench.searchable
    kinds = queries(product.messages(), bench.seed).values()
    asked = [query for of_kind in kinds for query in of_kind[:QUERIES_PER_KIND]]
    file = min(transcripts(bench.history), key=_distance_from_the_target)
    name, refs = _find_session(product, file)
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
        for label, (addresses, selector) in pages.items():
            first, *visits = (_visit(page, each, selector) for each in [addresses[-1], *addresses])
            answered, drawn = zip(*visits, strict=True)
            figures += [
                Figure(f"{label}, answered, p95", p95(answered), "ms", at_most=TARGET_MS),
                Figure(f"{label}, drawn, median", median(drawn), "ms", at_most=TARGET_MS),
                Figure(f"{label}, drawn, p95", p95(drawn), "ms", at_most=TARGET_MS),
                Figure(f"{label}, drawn, a new server's first", first.drawn, "ms"),
            ]
        list_times = [_visit(page, "/", ".row").drawn for _ in range(VISITS)]
        figures.append(Figure("The list of sessions, drawn, median", median(list_times), "ms"))
    searches = len(asked)
    basis = f"{searches} hybrid searches and {VISITS} visits to each other page, in Chromium"
    return Result(figures, f"{bench.label}, with synthetic vectors. {basis} on the same cores")


def _distance_from_the_target(file: Path) -> tuple[bool, int]:
    """Return a sort key that prefers the smallest file of at least SESSION_BYTES."""
    size = file.stat().st_size
    return size < SESSION_BYTES, abs(size - SESSION_BYTES)


def _find_session(product: Product, file: Path) -> tuple[str, list[str]]:
    """Return the name of a transcript's session, and the refs of its messages."""
    sessions = product.query("SELECT id, name, tag, native_id FROM sessions")
    id, name, tag = next(
        (id, name, tag) for id, name, tag, native_id in sessions if native_id in file.name
    )
    rows = product.query(
        f"SELECT ref FROM turns JOIN messages ON turn = id WHERE session = {id} ORDER BY position"
    )
    return name, [format_ref(tag, ref) for (ref,) in rows]


def _visit(page: Page, address: str, selector: str) -> Visit:
    """Load and time a page, which must have an element that matches `selector`.

    An error page, or a search that fell back to keywords, would otherwise pass for a fast one.
    """
    answer = page.goto(address)
    visit = Visit(*page.evaluate(_TIMES))
    if not (answer and answer.ok and page.locator(selector).count()) or page.query_selector(
        "#mode"
    ):
        raise BenchmarkError(f"{address} showed: {page.inner_text('main')[-300:]}")
    return visit
