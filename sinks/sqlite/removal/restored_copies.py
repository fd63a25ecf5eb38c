"""Finds the turns that `restore` has copied from sessions that are being forgotten."""

import sqlite3
from collections import defaultdict
from collections.abc import Collection

from pipeline.model import copy_suffix
from sinks.rows import ForgetRule

_SHARED_KEYS = """SELECT key FROM turns JOIN sessions ON sessions.id = session WHERE name = ?
                  INTERSECT
                  SELECT key FROM turns JOIN sessions ON sessions.id = session WHERE name = ?"""


def rules(db: sqlite3.Connection, names: Collection[str]) -> list[ForgetRule]:
    """Return a rule for each turn of these sessions in a restored copy, or in a copy of that.

    What was said in a copy afterwards stays.
    """
    copies = defaultdict(list)
    for name, parent in db.execute("SELECT name, parent FROM sessions WHERE relation = 'fork'"):
        if parent and name.endswith(copy_suffix(parent)):
            copies[parent].append(name)
    found = []
    for origin in names:
        line = [origin]
        for name in line:  # the list grows as it is walked, a generation at a time
            line += [copy for copy in copies[name] if copy not in line]
        for copy in (name for name in line if name not in names):
            keys = db.execute(_SHARED_KEYS, (origin, copy))
            found += [ForgetRule(session=copy, key=key) for (key,) in keys]
    return found
