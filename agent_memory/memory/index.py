"""The full-text index of memories. With `vectors.py`, it is all of memory that needs SQLite."""

from agent_memory.knowledge.database import Sql


def add(sql: Sql, id: str, name: str, text: str) -> None:
    from sinks.sqlite.words import indexed  # a start hook only reads, and has no time for it

    insert = "INSERT INTO memory_index (memory, length) VALUES (?, ?) RETURNING number"
    [(number,)] = sql.rows(insert, id, len(text))
    words = indexed(f"{name.removesuffix('.md')}\n{text}")
    sql.run("INSERT INTO memory_words (rowid, text) VALUES (?, ?)", number, words)


def remove(sql: Sql, id: str) -> None:
    for (number,) in sql.rows("DELETE FROM memory_index WHERE memory = ? RETURNING number", id):
        sql.run("DELETE FROM memory_words WHERE rowid = ?", number)
        sql.run("DELETE FROM memory_vectors WHERE number = ?", number)
