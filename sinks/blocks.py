"""Turns that are not searched are kept in compressed blocks, each of one session's turns."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import zstandard

from sinks.history import checked_text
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
    """Decompress a block. A damaged one gives what can be decoded, for `text_of` to check."""
    try:
        return zstandard.decompress(data)
    except _UNREADABLE:
        return _unpack_damaged(data)


def _unpack_damaged(data: bytes) -> bytes:
    decompressor, unpacked = zstandard.ZstdDecompressor().decompressobj(), bytearray()
    with suppress(*_UNREADABLE):
        # In pieces, and the checksum last, since a call that fails returns nothing.
        body, checksum = data[:-_CHECKSUM_BYTES], data[-_CHECKSUM_BYTES:]
        for start in range(0, len(body), _PIECE_BYTES):
            unpacked += decompressor.decompress(body[start : start + _PIECE_BYTES])
        unpacked += decompressor.decompress(checksum)
    return bytes(unpacked)


def is_sound(data: bytes) -> bool:
    """Whether a block decompresses, and matches its checksum if it has one."""
    try:
        zstandard.decompress(data)
    except _UNREADABLE:
        return False
    return True


def without(turns: Iterable[TurnRow], data: bytes) -> bytes:
    """A block with zeros in place of these turns' text, which leaves the others where they are."""
    unpacked = bytearray(unpack(data))
    for turn in turns:
        place = slice(turn.start, turn.start + turn.size)
        unpacked[place] = bytes(len(unpacked[place]))
    return zstandard.ZstdCompressor(compression_params=COMPRESSION).compress(unpacked)


def text_of(turn: TurnRow, unpacked: bytes) -> str:
    """Return a turn's text from its block, or `DAMAGED_TEXT`."""
    return checked_text(unpacked[turn.start : turn.start + turn.size], turn.digest)
