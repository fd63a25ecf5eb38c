"""Reads rows straight from a database file, going around the pages that are damaged.

SQLite gives up at the first bad page, and its recovery extension is not built into Python.
The format is described at https://www.sqlite.org/fileformat2.html.
"""

import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sinks.sqlite.database import PAGE_BYTES

INDEX_INTERIOR = 2
TABLE_INTERIOR = 5
INDEX_LEAF = 10
TABLE_LEAF = 13
TABLE_KINDS = (TABLE_INTERIOR, TABLE_LEAF)
INDEX_KINDS = (INDEX_INTERIOR, INDEX_LEAF)

_MAGIC = b"SQLite format 3\0"
_HEADER_BYTES = 100
_PAGE_SIZES = [1 << power for power in range(9, 16)]
_WAL_HEADER_BYTES = 32
_FRAME_HEADER_BYTES = 24
_INTEGER_BYTES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}  # by serial type
_CONSTANTS = {0: None, 8: 0, 9: 1}
_MALFORMED = (ValueError, IndexError, struct.error)

Value = int | float | str | bytes | None


class PageRow(NamedTuple):
    """One record of a table or an index, as it is stored in a page."""

    rowid: int | None  # None in an index
    values: list[Value]


class Pages:
    """The pages of a database, as of the last commit in its WAL.

    Closing a file drops every lock that the process has on it, so close SQLite's connections first.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = path.open("rb")
        self._length = os.fstat(self._file.fileno()).st_size
        self.size = int.from_bytes(self._read(16, 2))
        if self.size not in _PAGE_SIZES or self._read(0, len(_MAGIC)) != _MAGIC:
            self.size = PAGE_BYTES
        self._logged: dict[int, bytes] = {}
        self._read_wal(Path(f"{path}-wal"))
        self.count = -(-self._length // self.size)
        header = self.page(1)
        has_header = header.startswith(_MAGIC)
        self.version = int.from_bytes(header[60:64], signed=True) if has_header else 0
        self.application_id = int.from_bytes(header[68:72], signed=True) if has_header else None
        self.usable = self.size - header[20] if has_header else self.size

    def close(self) -> None:
        self._file.close()

    def page(self, number: int) -> bytes:
        """Return a page, with zeros for whatever is missing or cannot be read from the disk."""
        if not 1 <= number <= self.count:
            return bytes(self.size)
        stored = self._logged.get(number) or self._read((number - 1) * self.size, self.size)
        return stored.ljust(self.size, b"\0")

    def reaches(self, number: int, end: int) -> bool:
        """Return whether the file holds a page up to this offset, or was cut short before it."""
        return number in self._logged or (number - 1) * self.size + end <= self._length

    def kind(self, number: int) -> int:
        """Return a page's type byte, such as `TABLE_LEAF`."""
        return self.page(number)[_start_of(number)]

    def copy_to(self, target: Path) -> None:
        """Write the database as it is, damage included, as one file."""
        with target.open("wb") as file:
            file.writelines(map(self.page, range(1, self.count + 1)))
            file.truncate(self._length)

    def _read(self, offset: int, size: int) -> bytes:
        with suppress(OSError):  # a bad sector
            return os.pread(self._file.fileno(), size, offset)
        return b""

    def _read_wal(self, path: Path) -> None:
        """Load the pages of the WAL's committed frames, which override those in the file."""
        uncommitted = {}
        with suppress(FileNotFoundError), path.open("rb") as wal:
            salt = wal.read(_WAL_HEADER_BYTES)[16:24]
            frame_bytes = _FRAME_HEADER_BYTES + self.size
            while len(frame := wal.read(frame_bytes)) == frame_bytes and frame[8:16] == salt:
                number, pages_after_commit = struct.unpack_from(">II", frame)
                uncommitted[number] = frame[_FRAME_HEADER_BYTES:]
                if pages_after_commit:
                    self._logged |= uncommitted
                    self._length = pages_after_commit * self.size
                    uncommitted = {}


class Tree:
    """One table's or index's b-tree. Reading it sets `is_damaged` if anything was left out."""

    def __init__(self, pages: Pages, root: int, is_index: bool = False) -> None:
        self.is_damaged = False
        self.numbers: list[int] = []  # of its pages that can be reached, with the leaves in order
        self._pages = pages
        self._walk(root, INDEX_KINDS if is_index else TABLE_KINDS)

    def records(self) -> Iterator[PageRow]:
        """Yield every record that can be decoded."""
        for number in self.numbers:
            page = self._pages.page(number)
            kind = page[_start_of(number)]
            if kind != TABLE_INTERIOR:
                for cell in _cells(page, number):
                    try:
                        yield self._record(number, page, kind, cell)
                    except _MALFORMED:
                        self.is_damaged = True

    def _walk(self, root: int, kinds: tuple[int, int]) -> None:
        """Collect the pages that can be reached from the root, skipping damaged ones."""
        waiting = [root]
        seen = set()
        while waiting:
            number = waiting.pop()
            page = self._pages.page(number)
            start = _start_of(number)
            if number in seen or page[start] not in kinds or not _is_well_formed(page, number):
                self.is_damaged = True
                continue
            seen.add(number)
            self.numbers.append(number)
            if page[start] in (TABLE_INTERIOR, INDEX_INTERIOR):
                pointers = reversed([*_cells(page, number), start + 8])
                waiting += [int.from_bytes(page[at : at + 4]) for at in pointers]

    def _record(self, number: int, page: bytes, kind: int, at: int) -> PageRow:
        """Decode the cell at an offset in a page. Raise one of `_MALFORMED` if it is damaged."""
        if at < 8:  # a zeroed pointer
            raise ValueError("the cell is in the page's header")
        size, at = _varint(page, at + 4 if kind == INDEX_INTERIOR else at)
        rowid = None
        if kind == TABLE_LEAF:
            rowid, at = _varint(page, at)
        local = _local_bytes(size, kind, self._pages.usable)
        if not self._pages.reaches(number, at + local):
            raise ValueError("the file ends within the cell")
        payload = page[at : at + local]
        if local < size:
            (first,) = struct.unpack_from(">I", page, at + local)
            payload += self._overflow(first, size - local)
        return PageRow(rowid, _values(payload))

    def _overflow(self, number: int, size: int) -> bytes:
        """Read `size` bytes from the chain of overflow pages that starts at a page."""
        content = bytearray()
        seen = set()
        while len(content) < size:
            if number in seen or not 1 < number <= self._pages.count:
                raise ValueError("the chain of overflow pages is broken")
            seen.add(number)
            page = self._pages.page(number)
            if not self._pages.reaches(number, min(self._pages.usable, 4 + size - len(content))):
                raise ValueError("the file ends within an overflow page")
            content += page[4 : self._pages.usable]
            number = int.from_bytes(page[:4])
        if number:
            raise ValueError("the chain of overflow pages does not end")
        return bytes(content[:size])


def _start_of(number: int) -> int:
    """Return where a page's own header starts."""
    return _HEADER_BYTES if number == 1 else 0


def _pointers(page: bytes, number: int) -> tuple[int, int]:
    """Return where a page's cell pointers start, and how many there are."""
    start = _start_of(number)
    header_bytes = 8 if page[start] in (TABLE_LEAF, INDEX_LEAF) else 12
    return start + header_bytes, int.from_bytes(page[start + 3 : start + 5])


def _is_well_formed(page: bytes, number: int) -> bool:
    first, count = _pointers(page, number)
    return first + 2 * count <= len(page)


def _cells(page: bytes, number: int) -> tuple[int, ...]:
    """Return the offsets of a page's cells."""
    first, count = _pointers(page, number)
    return struct.unpack_from(f">{count}H", page, first)


def _local_bytes(size: int, kind: int, usable: int) -> int:
    """Return how much of a payload is in its cell, and not in overflow pages."""
    most = usable - 35 if kind == TABLE_LEAF else (usable - 12) * 64 // 255 - 23
    least = (usable - 12) * 32 // 255 - 23
    if size <= most:
        return size
    filling = least + (size - least) % (usable - 4)
    return filling if filling <= most else least


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """Return a variable-length integer, and where it ends."""
    value = 0
    for end in range(at, at + 8):
        value = value << 7 | data[end] & 0x7F
        if data[end] < 0x80:
            return value, end + 1
    value = value << 8 | data[at + 8]
    return int.from_bytes(value.to_bytes(8), signed=True), at + 9


def _values(payload: bytes) -> list[Value]:
    """Decode a record. Text that is no longer UTF-8 is kept, with replacement characters."""
    header_end, at = _varint(payload, 0)
    values: list[Value] = []
    end = header_end
    while at < header_end:
        serial_type, at = _varint(payload, at)
        start = end
        if serial_type in _CONSTANTS:
            values.append(_CONSTANTS[serial_type])
        elif serial_type in _INTEGER_BYTES:
            end += _INTEGER_BYTES[serial_type]
            values.append(int.from_bytes(payload[start:end], signed=True))
        elif serial_type == 7:
            end += 8
            values.append(struct.unpack_from(">d", payload, start)[0])
        elif serial_type >= 12:
            end += (serial_type - 12) // 2
            data = payload[start:end]
            values.append(data.decode(errors="replace") if serial_type % 2 else data)
        else:
            raise ValueError("the serial type is reserved")
    if end != len(payload) or not values:
        raise ValueError("the record does not fill its payload")
    return values
