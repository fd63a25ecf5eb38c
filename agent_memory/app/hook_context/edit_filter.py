"""A quick test of whether a file may hold code that has a risk or a lesson attached.

Tracking anchors takes several times as long as a hook may, so this test comes first. It errs
towards yes, and misses only code that has been both moved and renamed since it was last seen.
It runs before every edit, so it imports only light modules.
"""

import json
import os
import re
import zlib

from agent_memory.core import store_files

_READ_BYTES = 1 << 20
# The share of a symbol's words that a file must have, if it defines the symbol's name or not.
_SHARE_WITH_NAME = 0.4
_SHARE_WITHOUT_NAME = 0.8

_LOCATIONS_WITH_WARNINGS = """
SELECT symbol FROM anchor_sightings WHERE anchor IN (
    SELECT anchor FROM anchor_attachments JOIN memories ON id = target
    WHERE type IN ('risk', 'lesson') AND deleted = 0)"""
_DEFINITION = (
    rb"\b(?:def|class|const|enum|fn|func|function|interface|struct|trait|type) +%b\b"
    rb"|(?<![.\w])%b *(?:[=:]|\(.*\{)"
)

Location = dict[str, str]  # a symbol's `path` and `name`, and the `words` of its fingerprint


def files_with_possible_warnings(home_folder: str, files: list[str]) -> list[str]:
    """Return the files that may hold code with a risk or a lesson."""
    locations = _load_locations(home_folder)
    return [file for file in files if locations and _may_hold_any(file, locations)]


def _load_locations(home_folder: str) -> list[Location]:
    """Return every location at which code with a risk or a lesson was seen.

    A cached copy is used while the store is unchanged: SQLite would add a quarter to the hook's
    time.
    """
    database = os.path.join(home_folder, "knowledge.db")
    if not os.path.exists(database):
        return []
    cache_file = os.path.join(home_folder, store_files.CODE_CACHE, "warnings.json")
    version = [_file_version(database), _file_version(f"{database}-wal")]
    try:
        with open(cache_file) as file:
            cached = json.load(file)
        if cached["version"] == version:
            return list(cached["locations"])
    except (OSError, ValueError):  # not made yet, or being written
        pass
    locations = _query_locations(database)
    os.makedirs(os.path.dirname(cache_file), 0o700, exist_ok=True)
    with open(cache_file, "w") as file:
        file.write(json.dumps({"version": version, "locations": locations}))
    return locations


def _file_version(path: str) -> int:
    """Return a number that changes with the file. It is 0 for one that is empty or missing."""
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return 0
    return hash((status.st_size, status.st_mtime_ns)) if status.st_size else 0


def _query_locations(database: str) -> list[Location]:
    import sqlite3

    db = sqlite3.connect(database, timeout=1)
    try:
        has_tables = db.execute("SELECT 1 FROM sqlite_master WHERE name = 'anchors'").fetchone()
        rows = db.execute(_LOCATIONS_WITH_WARNINGS).fetchall() if has_tables else []
    finally:
        db.close()
    if not rows:
        return []
    from agent_memory.code.model import Symbol

    symbols = (Symbol.from_row(json.loads(encoded)) for (encoded,) in rows)
    return [
        {"path": symbol.path, "name": symbol.name, "words": symbol.fingerprint.words}
        for symbol in symbols
    ]


def _may_hold_any(file: str, locations: list[Location]) -> bool:
    if any(file.endswith(f"/{location['path']}") for location in locations):
        return True
    with open(file, "rb") as opened:
        text = opened.read(_READ_BYTES)
    # Words are found and hashed as in `code/fingerprint.py`, which is too slow to import here.
    words = set(re.findall(rb"[\w$\x80-\xff]+", text))
    hashes: set[str] = set()
    for location in locations:
        name = location["name"]
        short_name = name.rpartition(".")[2].encode()
        is_defined = short_name in words and _defines(text, short_name)
        is_file_or_route = not name or " /" in name  # which is recognised by its words alone
        if not (is_defined or is_file_or_route):
            continue
        hashes = hashes or {f"{zlib.crc32(word) & 0xFFFF:04x}" for word in words}
        sketch = re.findall("....", location["words"])
        shared = sum(word_hash in hashes for word_hash in sketch)
        if is_defined and shared >= _SHARE_WITH_NAME * len(sketch):
            return True
        if shared > _SHARE_WITHOUT_NAME * len(sketch):
            return True
    return False


def _defines(text: bytes, name: bytes) -> bool:
    escaped = re.escape(name)
    return bool(re.search(_DEFINITION % (escaped, escaped), text))
