"""The embedding backlog, and the writing of vectors. Any number of servers may work on it."""

import struct
from collections.abc import Sequence

from anyio import to_thread

from pipeline.embedding.chunks import MAX_MESSAGE_CHARS
from pipeline.embedding.stage import Embedded, Unembedded
from sinks.errors import StoreError
from sinks.postgres.statements import HistoryTables, Statements

_COLUMNS = {  # as they are sent
    "turn": "int8", "session": "int8", "at": "int8", "branch": "int8", "kind": "text",
    "model": "int4", "start": "int4", "vector": "bytea",
}  # fmt: skip


class Embeddings:
    def __init__(self, tables: HistoryTables) -> None:
        self._tables = tables
        self._model = 0  # the one whose vectors this is given

    def use_model(self, name: str) -> None:
        """The model in use goes on answering searches until this one has embedded everything."""
        with self._tables.writing() as sql:
            models = sql.rows("SELECT id, name FROM models ORDER BY id")
            is_change = not models or models[-1][1] != name
            if is_change:
                _drop_models(sql, [id for id, _ in models[1:]])
                if not models or models[0][1] != name:
                    sql.run("INSERT INTO models (name) VALUES (?)", name)
            [(self._model,)] = sql.rows("SELECT max(id) FROM models")
            if is_change and models:  # with none, every message is waiting already
                sql.run("DELETE FROM backlog")
                sql.run(
                    """INSERT INTO backlog SELECT id, at FROM turns JOIN messages ON turn = id
                       WHERE NOT EXISTS (SELECT FROM vectors WHERE turn = id AND model = ?)""",
                    self._model,
                )
        self._retire_old_model()

    def size(self) -> int:
        with self._tables.reading() as sql:
            return int(sql.rows("SELECT count(*) FROM backlog")[0][0])

    def newest(self, count: int) -> list[Unembedded]:
        """Those that another server has taken come last, in case it never finishes."""
        with self._tables.writing(alone=False) as sql:
            rows = sql.rows(
                """WITH mine AS (
                       UPDATE backlog SET taken = TRUE WHERE turn = ANY(ARRAY(
                           SELECT turn FROM backlog ORDER BY taken, at DESC LIMIT ?
                           FOR UPDATE SKIP LOCKED))
                       RETURNING turn)
                   SELECT id, digest, substr(text, 1, ?) FROM mine JOIN messages USING (turn)
                   JOIN turns ON id = turn ORDER BY at DESC""",
                *(count, 4 * MAX_MESSAGE_CHARS),
            )
        return [
            Unembedded(id, digest, text.decode(errors="ignore")[:MAX_MESSAGE_CHARS])
            for id, digest, text in rows
        ]

    def store(self, embedded: Sequence[Embedded], indexing: bool = True) -> None:
        """Less those that are done or changed. Without `indexing`, end with `build_index`."""
        with self._tables.writing(alone=False) as sql:
            if sql.rows("SELECT max(id) FROM models") != [(self._model,)]:
                raise StoreError(
                    "Another server embeds with a different model. Give all servers the same"
                    " `embedding.model` in config.toml."
                )
            waiting = _take(sql, {each.message.turn: each.message.digest for each in embedded})
            assert sql.db
            statement = f"COPY vectors ({', '.join(_COLUMNS)}) FROM STDIN (FORMAT BINARY)"
            with sql.db.cursor().copy(statement) as copy:
                copy.set_types(list(_COLUMNS.values()))
                for message, start, vector in embedded:
                    if facts := waiting.get(message.turn):
                        copy.write_row((*facts, self._model, start, _halfvec(vector)))
        if indexing:
            self.build_index()
        self._retire_old_model()

    def build_index(self) -> None:
        """Unless it is there. All at once is many times quicker than a vector at a time."""
        name = index_name(self._model)
        with self._tables.reading() as sql:
            if sql.rows("SELECT to_regclass(?)", name) != [(None,)]:
                return
        with self._tables.writing() as sql:
            first = "SELECT vector_dims(vector) FROM vectors WHERE model = ? LIMIT 1"
            for (length,) in sql.rows(first, self._model):
                sql.run(
                    f"""CREATE INDEX IF NOT EXISTS {name} ON vectors
                        USING hnsw ((vector::halfvec({length})) halfvec_ip_ops)
                        WHERE model = {self._model}"""
                )

    def _retire_old_model(self) -> None:
        old = """SELECT id FROM models WHERE id < (SELECT max(id) FROM models)
                 AND NOT EXISTS (SELECT FROM backlog)"""
        with self._tables.reading() as sql:
            if not sql.rows(old):
                return
        with self._tables.writing() as sql:
            _drop_models(sql, [id for (id,) in sql.rows(old)])


class PostgresBacklog:
    def __init__(self, embeddings: Embeddings) -> None:
        self._embeddings = embeddings

    async def use_model(self, name: str) -> None:
        await to_thread.run_sync(self._embeddings.use_model, name)

    async def size(self) -> int:
        return await to_thread.run_sync(self._embeddings.size)

    async def newest(self, count: int) -> list[Unembedded]:
        return await to_thread.run_sync(self._embeddings.newest, count)

    async def store(self, embedded: Sequence[Embedded]) -> None:
        await to_thread.run_sync(self._embeddings.store, embedded)


def index_name(model: int) -> str:
    return f"vectors_of_model_{model}"


def _take(sql: Statements, digests: dict[int, int]) -> dict[int, tuple[object, ...]]:
    """Off the backlog, with what a search filters by. Of two servers, only the first gets one."""
    rows = sql.rows(
        """WITH taken AS (
               DELETE FROM backlog WHERE turn = ANY(ARRAY(
                   SELECT turn FROM unnest(?::bigint[], ?::bigint[]) AS given (id, digest)
                   JOIN turns USING (id, digest) JOIN backlog ON turn = id
                   ORDER BY turn FOR UPDATE OF backlog))
               RETURNING turn)
           SELECT turn, session, at, branch, kind FROM taken JOIN passages USING (turn)""",
        *(list(digests), list(digests.values())),
    )
    return {row[0]: row for row in rows}


def _halfvec(vector: Sequence[float]) -> bytes:
    import numpy as np  # a server that embeds nothing does without

    return struct.pack(">hh", len(vector), 0) + np.asarray(vector, ">f2").tobytes()


def _drop_models(sql: Statements, ids: list[int]) -> None:
    for id in ids:
        sql.run("DELETE FROM vectors WHERE model = ?", id)
        sql.run("DELETE FROM models WHERE id = ?", id)
        sql.run(f"DROP INDEX IF EXISTS {index_name(id)}")  # last, as it keeps readers out
