"""The generated histories are repeatable, and capture finds all that they hold."""

from collections import Counter
from contextlib import closing

from benchmarks.history.copies import copy_history
from benchmarks.history.devin import DevinDatabase
from benchmarks.history.generator import generate
from benchmarks.product import Product, link_history, total_bytes, transcripts


def files_of(home):
    return {file.relative_to(home): file.read_bytes() for file in transcripts(home)}


def ingest_status(product):
    """Ingest, assert that nothing was skipped, and return the status."""
    product.timed_ingest()
    status = product.json("status")
    assert status["skipped"] == {}
    return status


def test_a_seed_always_gives_the_same_history(tmp_path):
    for name, seed in (("one", 0), ("again", 0), ("other", 1)):
        generate(tmp_path / name, 0.5, seed)
    assert files_of(tmp_path / "one") == files_of(tmp_path / "again")
    assert files_of(tmp_path / "one") != files_of(tmp_path / "other")


def test_capture_finds_what_the_generator_counted(tmp_path):
    counts = generate(tmp_path / "history", 8)
    product = Product(tmp_path)
    link_history(tmp_path / "history", product.home)
    status = ingest_status(product)
    assert status["agents"]["claude-code"]["sessions"]
    assert status["agents"]["codex"]["sessions"]
    assert status["sessions"] == counts.sessions
    assert Counter(status["turns_by_kind"]) == counts.turns
    assert total_bytes(transcripts(tmp_path / "history")) == counts.bytes
    assert 0.01 < counts.prose_bytes / counts.bytes < 0.04  # at this size, one image shifts it


def test_copies_share_no_session_and_no_turn(tmp_path):
    histories = [tmp_path / name for name in "abc"]
    counts = generate(histories[0], 1)
    copy_history(histories[0], histories[1:])
    product = Product(tmp_path)
    product.add_roots(histories)
    assert ingest_status(product)["sessions"] == 3 * counts.sessions
    assert product.query("SELECT count(DISTINCT key) FROM turns") == [(3 * counts.turns.total(),)]


def test_devins_database_holds_the_messages_that_it_counted(tmp_path):
    product = Product(tmp_path)
    with closing(DevinDatabase(product.home)) as devin:
        devin.add_session(exchanges=9)
        devin.add_exchange("session-0")
        assert ingest_status(product)["messages"] == devin.messages == 20
