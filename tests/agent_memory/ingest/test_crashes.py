"""Killing capture at any moment loses nothing. This is a short run of the crash benchmark."""

import sqlite3
from contextlib import closing

from benchmarks.crashes import crash, differences
from benchmarks.history.generator import generate
from benchmarks.product import Product, link_history


def test_kills_at_random_moments_lose_nothing_and_leave_nothing_running(tmp_path):
    outcome = crash(tmp_path, kills=6, megabytes=24, seed=1)
    assert outcome.kills.total() == 6
    assert outcome.differences == []
    assert outcome.left_behind == []


def test_the_comparison_notices_a_lost_turn_and_a_stale_index(tmp_path):
    generate(tmp_path / "history", 0.2)
    clean = Product(tmp_path / "clean")
    damaged = Product(tmp_path / "damaged")
    for product in (clean, damaged):
        link_history(tmp_path / "history", product.home)
        product.run("ingest", "--no-embed")
    with closing(sqlite3.connect(damaged.store.history)) as db, db:
        db.execute("DELETE FROM turns WHERE id = (SELECT min(turn) FROM messages)")
        db.execute("DELETE FROM messages WHERE turn = (SELECT min(turn) FROM messages)")
    session, index = differences(clean, damaged)
    assert session.startswith(("claude-code:", "codex:"))
    assert "full-text index" in index
