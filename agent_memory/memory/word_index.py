"""The full-text index of memories. A memory gets a new, higher number at each write."""

import json
from collections.abc import Collection

from agent_memory.store.knowledge import Sql, placeholders

_MATCHING = {
    "sqlite": "SELECT group_concat(rowid) FROM memory_words WHERE memory_words MATCH ?",
    "postgres": """SELECT string_agg(CAST(rowid AS TEXT), ',') FROM memory_words
                   WHERE words @@ phraseto_tsquery('english', ?)""",
}


def add(sql: Sql, id: str, name: str, text: str) -> None:
    """Index a memory's name and text under a new number."""
    from sinks.tokenizer import prepare_for_index  # a start hook only reads, and has no time for it

    insert = "INSERT INTO memory_index (memory, length) VALUES (?, ?) RETURNING number"
    [(number,)] = sql.rows(insert, id, len(text))
    words = prepare_for_index(f"{name.removesuffix('.md')}\n{text}").lower()
    sql.run("INSERT INTO memory_words (rowid, text) VALUES (?, ?)", number, words)


def remove(sql: Sql, id: str) -> None:
    """Remove a memory from the index, with its vectors."""
    for (number,) in sql.rows("DELETE FROM memory_index WHERE memory = ? RETURNING number", id):
        sql.run("DELETE FROM memory_words WHERE rowid = ?", number)
        sql.run("DELETE FROM memory_vectors WHERE number = ?", number)


def matching(sql: Sql, term: str) -> list[int]:
    """Return the numbers of the memories that contain a word or a phrase."""
    [(numbers,)] = sql.rows(_MATCHING[sql.dialect], '"' + term.replace('"', " ") + '"')
    return list(json.loads(f"[{numbers or ''}]"))


def size(sql: Sql) -> int:
    """Return how many memories are indexed."""
    [(count,)] = sql.rows("SELECT count(*) FROM memory_index")
    return int(count)


def entries(sql: Sql, numbers: Collection[int]) -> list[tuple[int, str, int]]:
    """Return the number, the memory's id and the text's length for each of these numbers."""
    select = "SELECT number, memory, length FROM memory_index WHERE number IN"
    return sql.rows(f"{select} {placeholders(len(numbers))}", *numbers)


def number_of(sql: Sql, id: str) -> int:
    """Return an indexed memory's number."""
    [(number,)] = sql.rows("SELECT number FROM memory_index WHERE memory = ?", id)
    return int(number)


def numbers_of(sql: Sql, ids: Collection[str]) -> dict[str, int]:
    """Return the numbers of indexed memories, by id."""
    select = "SELECT memory, number FROM memory_index WHERE memory IN"
    return dict(sql.rows(f"{select} {placeholders(len(ids))}", *ids))


def numbers_where(sql: Sql, where: str, *parameters: object) -> set[int]:
    """Return the numbers of the memories that satisfy a SQL condition."""
    select = f"SELECT number FROM memory_index JOIN memories ON id = memory WHERE {where}"
    return {number for (number,) in sql.rows(select, *parameters)}


def filter_numbers(sql: Sql, numbers: Collection[int], where: str, *parameters: object) -> set[int]:
    """Return those of these numbers whose memories satisfy a SQL condition.

    CROSS JOIN makes SQLite start from the numbers.
    """
    select = f"""SELECT number FROM memory_index CROSS JOIN memories
                 WHERE number IN {placeholders(len(numbers))} AND id = memory AND {where}"""
    return {number for (number,) in sql.rows(select, *numbers, *parameters)}


def unembedded(sql: Sql, model: str, count: int) -> list[tuple[int, str]]:
    """Return the number and text of the newest memories that have no vectors from a model."""
    return sql.rows(
        """SELECT number, text FROM (
               SELECT number, memory AS id FROM memory_index
               WHERE model IS NULL OR model < ?1 OR model > ?1 ORDER BY +number DESC LIMIT ?2
           ) AS waiting
           JOIN memories USING (id) JOIN memory_versions AS versions
           ON versions.memory = id AND versions.version = memories.version ORDER BY number DESC""",
        model,
        count,
    )
