"""Turns that are not searched are kept in compressed blocks, each of one session's turns."""

from collections.abc import Iterable, Iterator

import zstandard

from sinks.sqlite.rows import TurnRow

BLOCK_BYTES = 256 << 10
# Level 1 with a cheaper search for matches: on source code, 3% larger and a quarter faster.
COMPRESSION = zstandard.ZstdCompressionParameters.from_level(1, min_match=7, hash_log=13)

Block = tuple[int, int, bytes]  # id, session, data


def pack(turns: Iterable[TurnRow], last_block: int) -> list[Block]:
    """Compress the turns' text, and note in each turn where it went."""
    compressor = zstandard.ZstdCompressor(compression_params=COMPRESSION)
    blocks: list[Block] = []
    for session, texts in _gather(turns, last_block):
        data = compressor.compress(b"".join(texts))
        blocks.append((last_block + len(blocks) + 1, session, data))
    return blocks


def _gather(turns: Iterable[TurnRow], block: int) -> Iterator[tuple[int, list[bytes]]]:
    texts: list[bytes] = []
    session = size = 0
    for turn in turns:
        if texts and (turn.session != session or size >= BLOCK_BYTES):
            yield session, texts
            texts, size, block = [], 0, block + 1
        texts.append(data := turn.text.encode())
        session = turn.session
        turn.block, turn.start, turn.size = block + 1, size, len(data)
        size += len(data)
    if texts:
        yield session, texts


def unpack(data: bytes) -> bytes:
    return zstandard.decompress(data)


def without(turns: Iterable[TurnRow], data: bytes) -> bytes:
    """A block with zeros in place of these turns' text, which leaves the others where they are."""
    unpacked = bytearray(unpack(data))
    for turn in turns:
        unpacked[turn.start : turn.start + turn.size] = bytes(turn.size)
    return zstandard.ZstdCompressor(compression_params=COMPRESSION).compress(unpacked)


def text_of(turn: TurnRow, unpacked: bytes) -> str:
    return unpacked[turn.start : turn.start + turn.size].decode()
