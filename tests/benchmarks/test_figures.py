"""How the benchmarks compute figures and write them to the performance page."""

import os
import shutil
import sys

import pytest

from benchmarks import headlines, report
from benchmarks.__main__ import SECTIONS
from benchmarks.figures import Figure, Result, p95
from benchmarks.processes import BenchmarkError, measure
from benchmarks.ranking import Scores, score


def test_p95_leaves_out_one_value_in_twenty():
    assert p95(range(1, 21)) == 19


def test_scores_count_turns_and_distinct_sessions():
    hits = [("a", 1), ("a", 2), ("a", 3), ("b", 1), ("c", 1), ("d", 1), ("e", 1)]
    assert score(hits, {("e", 1), ("f", 1)}) == Scores(0.5, 1 / 7, 0, 1)


def test_cost_includes_a_child_process(tmp_path):
    child = "import time; held = b'x' * 100_000_000; time.sleep(1)"
    parent = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])"
    assert measure([sys.executable, "-c", parent], os.environ, tmp_path).peak_mb > 100


def test_a_command_that_fails_gives_no_figure(tmp_path):
    with pytest.raises(BenchmarkError, match="exited 1: broken"):
        measure([sys.executable, "-c", "raise SystemExit('broken')"], os.environ, tmp_path)


def test_a_run_replaces_only_its_own_section(tmp_path):
    shutil.copy(report.DOCS / report.PAGE, tmp_path)
    for name in SECTIONS:
        result = Result([Figure(f"first {name}", 1, "s", at_most=2)], "Test")
        report.record(name, report.to_entry(result), tmp_path)
    again = Result([Figure("second", 3, "s", at_most=2)], "Test", {"x": [1], "y": [2], "z": [3]})
    report.record("scale", report.to_entry(again), tmp_path)
    page = (tmp_path / report.PAGE).read_text()
    assert [name for name in SECTIONS if f"first {name}" not in page] == ["scale"]
    assert "| second | 3 s      | ≤ 2 s  | **no** |" in page
    assert (tmp_path / report.PLOT).exists()


def test_the_readme_repeats_the_recorded_figures():
    assert headlines.README.read_text("utf-8") == headlines.updated_readme()


def record_on(machine, date, section, docs):
    """Record a result as if that machine had measured it on that date, and return the page."""
    entry = report.to_entry(Result([Figure("Time", 1, "s")], f"Basis of {section}"))
    report.record(section, entry | {"hardware": machine, "date": date}, docs)
    return (docs / report.PAGE).read_text()


def listed_machines(page):
    return page.split("<!-- machines -->\n")[1].split("<!-- /machines -->")[0].splitlines()


def test_a_single_machine_is_named_once_with_its_dates(tmp_path):
    shutil.copy(report.DOCS / report.PAGE, tmp_path)
    page = record_on("Box A", "2026-03-02", "idle", tmp_path)
    assert listed_machines(page) == ["- Box A; 2026-03-02."]
    page = record_on("Box A", "2026-03-01", "hook", tmp_path)
    assert listed_machines(page) == ["- Box A; 2026-03-01 to 2026-03-02."]
    assert page.count("Box A") == 1
    assert "\n\nBasis of idle.\n<!-- /idle -->" in page


def test_each_of_several_machines_is_listed_with_the_sections_that_it_measured(tmp_path):
    shutil.copy(report.DOCS / report.PAGE, tmp_path)
    record_on("Box A", "2026-03-01", "idle", tmp_path)
    record_on("Box A", "2026-03-01", "hook", tmp_path)
    page = record_on("Box B", "2026-03-05", "live", tmp_path)
    assert listed_machines(page) == [
        "- Box A; 2026-03-01: `hook`, `idle`.",
        "- Box B; 2026-03-05: `live`.",
    ]
    page = record_on("Box A", "2026-03-06", "live", tmp_path)
    assert listed_machines(page) == ["- Box A; 2026-03-01 to 2026-03-06."]
