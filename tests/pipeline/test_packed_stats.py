"""A packed list of transcripts gives back what it was given."""

from pipeline.discovery import TranscriptStat
from pipeline.packed_stats import PackedStats
from pipeline.protocols import Transcript


def test_every_stat_comes_back_with_its_own_source_and_error():
    sources = [object(), object()]
    stats = []
    for number in range(300):
        path = f"/home/dev/\udcff/{number}.jsonl"  # a name need not be UTF-8
        error = OSError(lambda: None) if number % 100 == 7 else None  # which pickle refuses
        transcript = Transcript(str(number), path, (path,), error=error)
        stats.append(
            TranscriptStat(f"a:{number}", sources[number % 2], transcript, "f", 10, number)
        )
    packed = PackedStats(stats)
    assert list(packed) == stats
    assert (len(packed), packed[299], packed.total_bytes) == (300, stats[299], 3000)
