"""The full-text index of memories."""

import json
from collections.abc import Collection

from agent_memory.store.knowledge import Sql, placeholders

_HOLDING = {
    "sqlite": "SELECT group_concat(rowid) FROM memory_words WHERE memory_words MATCH ?",
    "postgres": """SELECT string_agg(CAST(rowid AS TEXT), ',') FROM memory_words
                   WHERE words @@ phraseto_tsquery('english', ?)""",
}


def add(sql: Sql, id: str, name: str, text: str) -> None:
    from sinks.sqlite.words import indexed  # a start hook only reads, and has no time for it

    insert = "INSERT INTO memory_index (memory, length) VALUES (?, ?) RETURNING number"
    [(number,)] = sql.rows(insert, id, len(text))
    words = indexed(f"{name.removesuffix('.md')}\n{text}").lower()
    sql.run("INSERT INTO memory_words (rowid, text) VALUES (?, ?)", number, words)


def remove(sql: Sql, id: str) -> None:
    for (number,) in sql.rows("DELETE FROM memory_index WHERE memory = ? RETURNING number", id):
        sql.run("DELETE FROM memory_words WHERE rowid = ?", number)
        sql.run("DELETE FROM memory_vectors WHERE number = ?", number)


def holding(sql: Sql, term: str) -> list[int]:
    """The numbers of the memories with a word, or with some words in a row."""
    [(numbers,)] = sql.rows(_HOLDING[sql.dialect], '"' + term.replace('"', " ") + '"')
    return list(json.loads(f"[{numbers or ''}]"))


def size(sql: Sql) -> int:
    return int(sql.rows("SELECT count(*) FROM memory_index")[0][0])


def entries(sql: Sql, numbers: Collection[int]) -> list[tuple[int, str, int]]:
    """For each number, itself, its memory's id and the length of its text."""
    select = "SELECT number, memory, length FROM memory_index WHERE number IN"
    return sql.rows(f"{select} {placeholders(len(numbers))}", *numbers)


def number_of(sql: Sql, id: str) -> int:
    return int(sql.rows("SELECT number FROM memory_index WHERE memory = ?", id)[0][0])


def numbers_where(sql: Sql, where: str, *parameters: object) -> set[int]:
    select = f"SELECT number FROM memory_index JOIN memories ON id = memory WHERE {where}"
    return {number for (number,) in sql.rows(select, *parameters)}


def those_where(sql: Sql, numbers: Collection[int], where: str, *parameters: object) -> set[int]:
    """CROSS JOIN makes SQLite start from the numbers."""
    select = f"""SELECT number FROM memory_index CROSS JOIN memories
                 WHERE number IN {placeholders(len(numbers))} AND id = memory AND {where}"""
    return {number for (number,) in sql.rows(select, *numbers, *parameters)}


def unembedded(sql: Sql, model: str, count: int) -> list[tuple[int, str]]:
    """The number and the text of the newest that this model has made no vectors for."""
    return sql.rows(
        """SELECT number, text FROM (
               SELECT number, memory AS id FROM memory_index
               WHERE model IS NULL OR model < ?1 OR model > ?1 ORDER BY +number DESC LIMIT ?2
           ) AS waiting
           JOIN memories USING (id) JOIN memory_versions AS versions
           ON versions.memory = id AND versions.version = memories.version ORDER BY number DESC""",
        *(model, count),
    )
