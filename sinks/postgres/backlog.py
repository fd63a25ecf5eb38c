"""Hands out messages to embed, and stores their vectors. Several servers may do so at once."""

import struct
from collections.abc import Sequence

from anyio import to_thread

from pipeline.embedding.chunks import MAX_MESSAGE_CHARS
from pipeline.embedding.stage import Embedded, Unembedded
from sinks.errors import StoreError
from sinks.postgres.statements import HistoryTables, Statements

_COLUMNS = {  # of `vectors`, with the types in which a binary COPY sends them
    "turn": "int8", "session": "int8", "at": "int8", "branch": "int8", "kind": "text",
    "model": "int4", "start": "int4", "vector": "bytea",
}  # fmt: skip


class Embeddings:
    """One space's embedding backlog and vectors. Its methods block."""

    def __init__(self, tables: HistoryTables) -> None:
        self._tables = tables
        self._model = 0  # the id of the model whose vectors `store` is given

    def model_in_use(self) -> str | None:
        """Return the name of the model that embedded last, if any has."""
        with self._tables.reading() as sql:
            names = sql.rows("SELECT name FROM models ORDER BY id DESC LIMIT 1")
        return next((name for (name,) in names), None)

    def use_model(self, name: str) -> None:
        """Embed with this model from now on.

        The previous model goes on answering searches until this one has embedded everything.
        """
        with self._tables.writing() as sql:
            models = dict(sql.rows("SELECT id, name FROM models ORDER BY id"))
            names = list(models.values())
            is_change = not names or names[-1] != name
            if is_change:
                _drop_models(sql, list(models)[1:])  # all but the one that answers searches
                if not names or names[0] != name:
                    sql.run("INSERT INTO models (name) VALUES (?)", name)
            [(self._model,)] = sql.rows("SELECT max(id) FROM models")
            if is_change and models:  # with no earlier model, every message is waiting already
                sql.run("DELETE FROM backlog")
                sql.run(
                    """INSERT INTO backlog SELECT id, at FROM turns JOIN messages ON turn = id
                       WHERE NOT EXISTS (SELECT FROM vectors WHERE turn = id AND model = ?)""",
                    self._model,
                )
        self._retire_old_model()

    def size(self) -> int:
        """Return the number of messages that are waiting."""
        with self._tables.reading() as sql:
            [(count,)] = sql.rows("SELECT count(*) FROM backlog")
        return int(count)

    def newest(self, count: int) -> list[Unembedded]:
        """Take the newest waiting messages.

        Messages that another server has taken are offered last, in case it never finishes.
        """
        with self._tables.writing(exclusive=False) as sql:
            rows = sql.rows(
                """WITH mine AS (
                       UPDATE backlog SET taken = TRUE WHERE turn = ANY(ARRAY(
                           SELECT turn FROM backlog ORDER BY taken, at DESC LIMIT ?
                           FOR UPDATE SKIP LOCKED))
                       RETURNING turn)
                   SELECT id, digest, substr(text, 1, ?), kind FROM mine JOIN messages USING (turn)
                   JOIN turns ON id = turn ORDER BY at DESC""",
                count,
                4 * MAX_MESSAGE_CHARS,  # a character is at most four bytes
            )
        return [
            Unembedded(id, digest, text.decode(errors="ignore")[:MAX_MESSAGE_CHARS], kind)
            for id, digest, text, kind in rows
        ]

    def store(
        self,
        embedded: Sequence[Embedded],
        skipped: Sequence[Unembedded] = (),
        *,
        indexing: bool = True,
    ) -> None:
        """Store vectors, except for messages that are done already or have changed.

        A caller that turns `indexing` off must call `build_index` when it has finished.
        """
        with self._tables.writing(exclusive=False) as sql:
            if sql.rows("SELECT max(id) FROM models") != [(self._model,)]:
                raise StoreError(
                    "Another server embeds with a different model. Give all servers the same"
                    " `embedding.model` in config.toml."
                )
            messages = [*(each.message for each in embedded), *skipped]
            waiting = _take(sql, {each.turn: each.digest for each in messages})
            assert sql.db
            statement = f"COPY vectors ({', '.join(_COLUMNS)}) FROM STDIN (FORMAT BINARY)"
            with sql.db.cursor().copy(statement) as copy:
                copy.set_types(list(_COLUMNS.values()))
                for message, start, vector in embedded:
                    if columns := waiting.get(message.turn):
                        copy.write_row((*columns, self._model, start, _halfvec(vector)))
        if indexing:
            self.build_index()
        self._retire_old_model()

    def build_index(self) -> None:
        """Create the model's HNSW index if there is none.

        Building it over all the vectors at once is many times quicker than adding them one by one.
        """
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
        """Drop the previous model's vectors, once the backlog is empty."""
        old = """SELECT id FROM models WHERE id < (SELECT max(id) FROM models)
                 AND NOT EXISTS (SELECT FROM backlog)"""
        with self._tables.reading() as sql:
            if not sql.rows(old):
                return
        with self._tables.writing() as sql:
            _drop_models(sql, [id for (id,) in sql.rows(old)])


class PostgresBacklog:
    """The pipeline's `Backlog`, which runs the methods of `Embeddings` in a thread."""

    def __init__(self, embeddings: Embeddings) -> None:
        self._embeddings = embeddings

    async def model_in_use(self) -> str | None:
        return await to_thread.run_sync(self._embeddings.model_in_use)

    async def use_model(self, name: str) -> None:
        await to_thread.run_sync(self._embeddings.use_model, name)

    async def size(self) -> int:
        return await to_thread.run_sync(self._embeddings.size)

    async def newest(self, count: int) -> list[Unembedded]:
        return await to_thread.run_sync(self._embeddings.newest, count)

    async def store(self, embedded: Sequence[Embedded], skipped: Sequence[Unembedded] = ()) -> None:
        await to_thread.run_sync(self._embeddings.store, embedded, skipped)


def index_name(model: int) -> str:
    """Return the name of a model's HNSW index."""
    return f"vectors_of_model_{model}"


def _take(sql: Statements, digests: dict[int, int]) -> dict[int, tuple[object, ...]]:
    """Remove unchanged messages from the backlog, and return the columns that searches filter by.

    If two servers have embedded the same message, only the first gets it.
    """
    rows = sql.rows(
        """WITH taken AS (
               DELETE FROM backlog WHERE turn = ANY(ARRAY(
                   SELECT turn FROM unnest(?::bigint[], ?::bigint[]) AS given (id, digest)
                   JOIN turns USING (id, digest) JOIN backlog ON turn = id
                   ORDER BY turn FOR UPDATE OF backlog))
               RETURNING turn)
           SELECT turn, session, at, branch, kind FROM taken JOIN passages USING (turn)""",
        list(digests),
        list(digests.values()),
    )
    return {turn: (turn, *rest) for turn, *rest in rows}


def _halfvec(vector: Sequence[float]) -> bytes:
    """Return a vector in the binary format of pgvector's `halfvec`."""
    import numpy as np  # a server that embeds nothing does without

    return struct.pack(">hh", len(vector), 0) + np.asarray(vector, ">f2").tobytes()


def _drop_models(sql: Statements, ids: list[int]) -> None:
    for id in ids:
        sql.run("DELETE FROM vectors WHERE model = ?", id)
        sql.run("DELETE FROM models WHERE id = ?", id)
        sql.run(f"DROP INDEX IF EXISTS {index_name(id)}")  # last, as it keeps readers out
