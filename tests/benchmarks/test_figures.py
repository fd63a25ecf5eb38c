import os
import shutil
import sys

import pytest

from benchmarks import report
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
        report.record(name, report.entry_of(result), tmp_path)
    again = Result([Figure("second", 3, "s", at_most=2)], "Test", {"x": [1], "y": [2], "z": [3]})
    report.record("scale", report.entry_of(again), tmp_path)
    page = (tmp_path / report.PAGE).read_text()
    assert [name for name in SECTIONS if f"first {name}" not in page] == ["scale"]
    assert "| second | 3 s      | ≤ 2 s  | **no** |" in page
    assert (tmp_path / report.PLOT).exists()
