import orjson
import zstandard

from agent_memory.team.server.batches import parse_batch
from benchmarks.team.corpus import BATCH_TURNS, Corpus


def names(batches):
    return {name for batch in batches for name in batch.sessions}


def test_a_corpus_is_so_many_messages_that_a_server_takes_and_the_same_each_time():
    batches = list(Corpus(0, "load").batches(BATCH_TURNS + 7))
    sent = [parse_batch(orjson.loads(zstandard.decompress(batch.body))) for batch in batches]
    turns = {(c.session.name, t.ref) for copies in sent for c in copies for t in c.turns}
    assert len(turns) == BATCH_TURNS + 7
    assert list(Corpus(0, "load").batches(BATCH_TURNS + 7)) == batches
    assert names(Corpus(0, "more").batches(100)).isdisjoint(names(batches))
