"""Finds families of sessions. A family is a session with its sub-agents and forks, at any depth."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterable

Link = tuple[str, str]  # the names of a child and of its parent

_SELECT_LINKS = """
    WITH RECURSIVE family (member) AS (
        SELECT value FROM json_each(?)
        UNION SELECT parent FROM family JOIN sessions ON name = member WHERE parent NOTNULL
        UNION SELECT name FROM family JOIN sessions ON parent = member
    )
    SELECT name, parent FROM family JOIN sessions ON name = member WHERE parent NOTNULL"""


def families_of(
    db: sqlite3.Connection, names: Collection[str], unstored: Collection[Link] = ()
) -> list[set[str]]:
    """Return the families of these sessions, as names. Not every member need be stored."""
    seeds = [*names, *(name for link in unstored for name in link)]
    stored = db.execute(_SELECT_LINKS, (json.dumps(seeds),)).fetchall()
    return _connected(names, [*stored, *unstored])


def _connected(names: Iterable[str], links: Iterable[Link]) -> list[set[str]]:
    """Return the connected sets of names that these names belong to."""
    relatives = defaultdict(set)
    for child, parent in links:
        relatives[child].add(parent)
        relatives[parent].add(child)
    families = []
    unplaced = set(names)
    while unplaced:
        family: set[str] = set()
        reached = {unplaced.pop()}
        while reached:
            family |= reached
            reached = {other for name in reached for other in relatives[name]} - family
        families.append(family)
        unplaced -= family
    return families
