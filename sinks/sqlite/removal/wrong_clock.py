"""Corrects a forgotten range of time whose end was set by a clock that was ahead.

`forget` ends a range at the present. If that was really the future, capture would leave out
whatever is said until then.
"""

import sqlite3
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from sinks.rows import FORGOTTEN, ForgetRule
from sinks.sqlite.removal.removal_log import RemovalRecord

TOLERANCE = 2000  # milliseconds by which clocks may differ and still be right

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_IS_RANGE = "key IS NULL AND until NOTNULL"


def boot_and_uptime() -> tuple[str, int]:
    """Return the boot's id and the milliseconds since it, which setting the clock leaves alone.

    On a system that has neither, return an empty id and 0.
    """
    try:
        boot = _BOOT_ID.read_text().strip()
        clock = getattr(time, "CLOCK_BOOTTIME")  # noqa: B009
    except (OSError, AttributeError):
        return "", 0
    return boot, time.clock_gettime_ns(clock) // 1_000_000


def wrong_ends(
    db: sqlite3.Connection, records: Sequence[RemovalRecord], now: int
) -> dict[int, int]:
    """Return the true end of each stored range that ends later than its `forget` was run."""
    boot, uptime = boot_and_uptime()
    run_at = {
        rule.until: now - (uptime - record.uptime)
        for record in records
        if boot and record.boot == boot
        for rule in record.rules
        if rule.key is None
    }
    ends = {}
    sql = f"SELECT until, min(seq) FROM forgotten WHERE {_IS_RANGE} GROUP BY until"
    for until, seq in db.execute(sql).fetchall():
        if until > run_at.get(until, now) + TOLERANCE:
            ends[until] = run_at.get(until) or _after_last_known_turn(db, seq, now)
    return ends


def _after_last_known_turn(db: sqlite3.Connection, seq: int, now: int) -> int:
    """Return the earliest time at which a `forget` can have run: after the turns stored by then."""
    sql = """SELECT max(at) FROM (
                 SELECT at FROM turns WHERE seq <= ?1
                 UNION ALL SELECT since FROM forgotten WHERE seq <= ?1 AND key NOTNULL
             ) WHERE at < ?2"""
    return int(db.execute(sql, (seq, now)).fetchone()[0] or 0) + 1


def correct_rules(
    rules: Iterable[ForgetRule], records: Sequence[RemovalRecord]
) -> list[ForgetRule]:
    """Return rules with the true ends that these records give."""
    result = list(rules)
    for wrong_end, true_end in (pair for record in records for pair in record.ends):
        result = [
            rule._replace(until=true_end) if rule.key is None and rule.until == wrong_end else rule
            for rule in result
        ]
    return result


def correct_stored(db: sqlite3.Connection, wrong_end: int, true_end: int) -> None:
    """Move the end of stored ranges. Turns that only they left out can then be captured."""
    sql = f"SELECT min(seq) FROM forgotten WHERE {_IS_RANGE} AND until = ?"
    [(seq,)] = db.execute(sql, (wrong_end,))
    db.execute(
        f"UPDATE forgotten SET until = ? WHERE {_IS_RANGE} AND until = ?", (true_end, wrong_end)
    )
    db.execute(
        f"""DELETE FROM turns WHERE flags & {FORGOTTEN} AND seq > ? AND at >= ? AND at < ?
            AND key NOT IN (SELECT key FROM forgotten WHERE key NOTNULL)""",
        (seq, true_end, wrong_end),
    )
