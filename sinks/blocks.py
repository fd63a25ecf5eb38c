"""Packs the text of tool calls, tool results and context into compressed blocks.

These turns are seldom read, so they need no row of text each. A block holds one session's turns.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import zstandard

from sinks.history import verify_text
from sinks.rows import TurnRow

BLOCK_BYTES = 256 << 10
# Level 1 with a cheaper search for matches: on source code, 3% larger and a quarter faster.
COMPRESSION = zstandard.ZstdCompressionParameters.from_level(
    1, min_match=7, hash_log=13, write_checksum=True
)
_CHECKSUM_BYTES = 4
_PIECE_BYTES = 1024
# A damaged header can claim any size, and a damaged row can hold a value of any type.
_UNREADABLE = (zstandard.ZstdError, MemoryError, OverflowError, SystemError, TypeError)

Block = tuple[int, int, bytes]  # id, session, data


def pack(turns: Iterable[TurnRow], last_block: int) -> list[Block]:
    """Compress the turns' text into new blocks, and set each turn's `block`, `start` and `size`."""
    compressor = zstandard.ZstdCompressor(compression_params=COMPRESSION)
    blocks: list[Block] = []
    for session, texts in _gather(turns, last_block):
        data = compressor.compress(b"".join(texts))
        blocks.append((last_block + len(blocks) + 1, session, data))
    return blocks


def _gather(turns: Iterable[TurnRow], last_block: int) -> Iterator[tuple[int, list[bytes]]]:
    """Yield each new block's session and texts, and record in each turn where its text is."""
    texts: list[bytes] = []
    block = last_block + 1
    session = size = 0
    for turn in turns:
        if texts and (turn.session != session or size >= BLOCK_BYTES):
            yield session, texts
            texts = []
            size = 0
            block += 1
        data = turn.text.encode()
        texts.append(data)
        session = turn.session
        turn.block = block
        turn.start = size
        turn.size = len(data)
        size += len(data)
    if texts:
        yield session, texts


def unpack(data: bytes) -> bytes:
    """Decompress a block. A damaged one gives what can be decoded, for `text_of` to check."""
    try:
        return zstandard.decompress(data)
    except _UNREADABLE:
        return _unpack_damaged(data)


def _unpack_damaged(data: bytes) -> bytes:
    decompressor = zstandard.ZstdDecompressor().decompressobj()
    unpacked = bytearray()
    with suppress(*_UNREADABLE):
        # In pieces, and the checksum last, since a call that fails returns nothing.
        body = data[:-_CHECKSUM_BYTES]
        checksum = data[-_CHECKSUM_BYTES:]
        for start in range(0, len(body), _PIECE_BYTES):
            unpacked += decompressor.decompress(body[start : start + _PIECE_BYTES])
        unpacked += decompressor.decompress(checksum)
    return bytes(unpacked)


def is_sound(data: bytes) -> bool:
    """Return whether a block decompresses, and matches its checksum if it has one."""
    try:
        zstandard.decompress(data)
    except _UNREADABLE:
        return False
    return True


def erase(turns: Iterable[TurnRow], data: bytes) -> bytes:
    """Return a block with these turns' text zeroed, so that the others keep their offsets."""
    unpacked = bytearray(unpack(data))
    for turn in turns:
        place = slice(turn.start, turn.start + turn.size)
        unpacked[place] = bytes(len(unpacked[place]))
    return zstandard.ZstdCompressor(compression_params=COMPRESSION).compress(unpacked)


def text_of(turn: TurnRow, unpacked: bytes) -> str:
    """Return a turn's text from its block, or `DAMAGED_TEXT`."""
    return verify_text(unpacked[turn.start : turn.start + turn.size], turn.digest)
