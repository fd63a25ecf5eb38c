"""Reading a damaged store marks what is damaged, and never shows a wrong text."""

import pytest
import zstandard

from agent_memory.app.forget import prepare_removal
from agent_memory.app.rescan import rescan
from agent_memory.archive.damage.integrity import damaged_files
from agent_memory.core.home import Home
from agent_memory.doctor.own import own_checks
from agent_memory.store.privacy import OWNER
from pipeline.redaction import Redactor
from sinks.history import DAMAGED_TEXT
from sinks.sqlite import prune
from sinks.sqlite.database import connect
from tests.agent_memory.archive.damage.stores import (
    exported,
    flip_in,
    flipped,
    overwrite,
    pages_of,
    query,
    repair,
)
from tests.support import Conversation, ingest, owner_store, run, snippets, turns

OUTPUT = " ".join(str(number**3) for number in range(500))


@pytest.fixture
def talk(home):
    """Capture a short session whose tool output fills one compressed block."""
    talk = Conversation(home, "one").say("show the ledger").call("Bash", {"command": "cat"}, OUTPUT)
    talk.say("thanks", "welcome")
    ingest()
    return talk


def block():
    """Return the store's only compressed block."""
    [(data,)] = query(Home().history, "SELECT data FROM blocks")
    return data


def store_block(data):
    """Replace the store's only compressed block."""
    query(Home().history, "UPDATE blocks SET data = ?", data)


@pytest.mark.parametrize("has_checksum", [True, False])
def test_a_flipped_bit_in_a_block_never_gives_another_text(talk, has_checksum):
    before = turns("one")
    data = block() if has_checksum else zstandard.compress(zstandard.decompress(block()))
    assert zstandard.get_frame_parameters(data).has_checksum == has_checksum
    for at in [*range(16), *range(16, len(data), 97), len(data) - 1]:
        store_block(flipped(data, at, 1 << at % 8))
        after = turns("one")
        for was, now in zip(before, after, strict=True):
            assert now == was or (now["text"] == DAMAGED_TEXT and "tool" in now["kind"])
        assert after == before or list(damaged_files(Home()))


def test_a_failed_checksum_alone_costs_no_text_and_doctor_names_repair(talk):
    before = turns("one")
    store_block(flipped(block(), len(block()) - 1))
    assert turns("one") == before
    check = next(own_checks(Home(), OWNER))
    assert (check.status, "agent-memory repair" in check.fix) == ("failure", True)
    assert repair()[0].lost == []
    assert next(own_checks(Home(), OWNER)).status == "ok"


@pytest.mark.parametrize("bit", [4, 128])  # the second leaves no UTF-8
def test_a_flipped_bit_in_a_message_is_marked_in_replay_and_in_search(talk, bit):
    flip_in(Home().history, "show the ledger", bit)
    assert [turn["text"] for turn in turns("one")][::3] == [DAMAGED_TEXT, "thanks"]
    assert snippets("ledger") == [DAMAGED_TEXT]


def test_export_names_a_damaged_turn_saves_the_rest_and_exits_1(talk):
    _, call, result, *_ = turns("one")
    store_block(b"junk")
    done = run("export", check=False)
    assert done.returncode == 1
    assert call["ref"] in done.stderr
    assert result["ref"] in done.stderr
    assert done.stdout.count('"type": "turn"') == 3


def test_a_damaged_block_stops_neither_capture_nor_upkeep(talk):
    store_block(b"junk")
    talk.path.write_text(talk.path.read_text().replace(OUTPUT, "other output"))
    ingest()
    assert [turn["text"] for turn in turns("one")][1:3] == [DAMAGED_TEXT, "other output"]
    with owner_store() as opened:
        rescan(opened, Redactor(["welcome"]), lambda *_: None, resume=False)
    db = connect(Home().history)
    assert prune.prune(db, 2**62, lambda *_: None) == 1
    db.close()
    with owner_store() as opened:
        prepare_removal(opened, turns("one")[0]["ref"]).execute()
    after = [turn["text"] for turn in turns("one")]
    assert after == [DAMAGED_TEXT, "[pruned]", "thanks", "[REDACTED:custom]"]
    assert repair()[0].read_again == 1


def test_damage_that_sqlite_does_not_notice_ends_in_no_traceback(talk):
    query(Home().history, "UPDATE turns SET at = 1 << 62")
    assert "agent-memory repair" in run("replay", "one", "--json", check=False).stderr


def test_a_damaged_full_text_index_stops_no_export(talk):
    before, _ = exported()
    overwrite(Home().history, pages_of(Home().history, "words_data")[0])
    assert exported()[0] == before
    assert "agent-memory repair" in run("search", "ledger", check=False).stderr


def test_forgetting_a_damaged_message_takes_its_words_out_of_the_index(talk):
    flip_in(Home().history, "show the ledger")
    with owner_store() as opened:
        prepare_removal(opened, turns("one")[0]["ref"]).execute()
    assert b"ledger" not in Home().history.read_bytes()
    assert list(damaged_files(Home())) == []
