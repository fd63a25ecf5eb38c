"""Hands out messages to embed, and stores their vectors."""

from collections.abc import Sequence
from pathlib import Path

from pipeline.embedding.chunks import MAX_MESSAGE_CHARS
from pipeline.embedding.stage import Embedded, Unembedded
from sinks.rows import EACH, IS_MESSAGE
from sinks.sqlite.connection import Connection, open_connection

VECTOR_COLUMNS = ("model", "turn", "start", "signs", "scale", "data")


class SqliteBacklog:
    """The pipeline's `Backlog` in SQLite."""

    def __init__(self, db: Connection) -> None:
        self._db = db

    async def needs(self, name: str, is_prepared: bool) -> bool:
        """Return whether the embedder has work to do with this model.

        It has if messages are waiting, if another model is in use, or if the model is in use and
        its prepared files have been lost.
        """
        current = [name for (name,) in await self._db.query("SELECT name FROM models")]
        if current and (current != [name] or not is_prepared):
            return True
        return bool(await self._db.query("SELECT 1 FROM backlog LIMIT 1"))

    async def model_in_use(self) -> str | None:
        """Return the name of the model that embedded last, if any has."""
        names = await self._db.query("SELECT name FROM models ORDER BY id DESC LIMIT 1")
        return next((name for (name,) in names), None)

    async def use_model(self, name: str, afresh: bool = False) -> None:
        """Embed with this model from now on. With `afresh`, embed every message again.

        The previous vectors go on answering searches until the new ones are complete.
        """
        async with self._db.transaction():
            models = dict(await self._db.query("SELECT id, name FROM models ORDER BY id"))
            names = list(models.values())
            if afresh or not names or names[-1] != name:
                await self._drop_models(list(models)[1:])  # all but the one that answers searches
                if afresh or not names or names[0] != name:
                    await self._db.query("INSERT INTO models (name) VALUES (?)", name)
                await self._db.query("DELETE FROM backlog")
                await self._db.query(
                    f"""INSERT INTO backlog SELECT at, id FROM turns
                        WHERE {IS_MESSAGE} AND id NOT IN (
                            SELECT turn FROM vectors WHERE model = (SELECT max(id) FROM models))"""
                )
            await self._retire_old_model()

    async def size(self) -> int:
        """Return the number of messages that are waiting."""
        [(count,)] = await self._db.query("SELECT count(*) FROM backlog")
        return int(count)

    async def newest(self, count: int) -> list[Unembedded]:
        """Return the newest waiting messages."""
        rows = await self._db.query(
            """SELECT id, digest, iif(length(text) > ?1, substr(text, 1, ?1), text), kind
               FROM backlog JOIN messages USING (turn) JOIN turns ON id = turn
               ORDER BY backlog.at DESC LIMIT ?2""",
            MAX_MESSAGE_CHARS,
            count,
        )
        return [Unembedded(*row) for row in rows]

    async def store(self, embedded: Sequence[Embedded], skipped: Sequence[Unembedded] = ()) -> None:
        """Store vectors, except for messages that have changed since they were handed out."""
        from sinks import quantization  # which loads numpy

        async with self._db.transaction():
            sql = f"SELECT id, digest, at FROM turns WHERE id IN {EACH} AND {IS_MESSAGE}"
            messages = [*(each.message for each in embedded), *skipped]
            wanted = {(each.turn, each.digest) for each in messages}
            turns = await self._db.query(sql, [turn for turn, _ in wanted])
            unchanged = {id: at for id, digest, at in turns if (id, digest) in wanted}
            embedded = [each for each in embedded if each.message.turn in unchanged]
            [(model, center)] = await self._db.query("SELECT max(id), center FROM models")
            rows = [
                (model, each.message.turn, each.start, *quantization.quantize(each.vector, center))
                for each in embedded
            ]
            await self._db.insert("INSERT INTO vectors", VECTOR_COLUMNS, rows)
            for turn, at in unchanged.items():
                await self._db.query("DELETE FROM backlog WHERE at = ? AND turn = ?", at, turn)
            if center is None:
                await self._find_center(model)
            await self._retire_old_model()

    async def _find_center(self, model: int) -> None:
        """Store the mean vector and the sign bits, once a search would need a shortlist."""
        from sinks import quantization
        from sinks.sqlite import vectors

        [(count,)] = await self._db.query("SELECT count(*) FROM vectors WHERE model = ?", model)
        if count <= vectors.SHORTLIST:
            return
        rows = await self._db.query("SELECT id, scale, data FROM vectors WHERE model = ?", model)
        matrix = quantization.restore(
            [scale for _, scale, _ in rows], [data for _, _, data in rows]
        )
        center = matrix.mean(axis=0).tobytes()
        await self._db.query("UPDATE models SET center = ? WHERE id = ?", center, model)
        for (id, _, _), vector in zip(rows, matrix, strict=True):
            signs = quantization.signs(vector, center)
            await self._db.query("UPDATE vectors SET signs = ? WHERE id = ?", signs, id)

    async def _retire_old_model(self) -> None:
        """Drop the previous model's vectors, once the backlog is empty."""
        if not await self._db.query("SELECT 1 FROM backlog LIMIT 1"):
            models = await self._db.query("SELECT id FROM models ORDER BY id")
            await self._drop_models([id for (id,) in models[:-1]])

    async def _drop_models(self, ids: list[int]) -> None:
        for id in ids:
            await self._db.query("DELETE FROM vectors WHERE model = ?", id)
            await self._db.query("DELETE FROM models WHERE id = ?", id)


async def requeue_all_messages(store: Path) -> None:
    """Put every message in the backlog again. The old vectors serve until it is empty."""
    async with open_connection(store) as db:
        backlog = SqliteBacklog(db)
        if name := await backlog.model_in_use():
            await backlog.use_model(name, afresh=True)
