"""Reads what tool calls did, such as the files that they edited and the commands that they ran."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from pipeline.kinds import Action
from sinks.dialect import SqlReader
from sinks.rows import FAILED, FORGOTTEN, MAX_TARGET, SELECT_TURNS, TURN_COLUMNS, TurnRow

MAX_TURNS_TO_RESULT = 200  # so that a call with no result costs no scan of its whole session

_CALL_COLUMNS = ", ".join(f"turns.{column}" for column in TURN_COLUMNS)


class EffectRow(NamedTuple):
    """Something that a tool call did, with the call's turn."""

    call: TurnRow
    action: Action
    target: str
    failed: bool | None  # None leaves that to the call's result
    project: str | None  # None for the session's own


class Effects:
    """Queries over the `effects` table."""

    def __init__(self, sql: SqlReader) -> None:
        self._sql = sql

    def of(self, sessions: Iterable[int]) -> list[EffectRow]:
        """Return the effects in these sessions, oldest first."""
        where = f"turns CROSS JOIN effects WHERE turn = id AND session {self._sql.among}"
        return self._select(where, list(sessions))

    def on(self, action: Action, targets: Iterable[str]) -> list[EffectRow]:
        """Return the effects of one action on any of these targets, oldest first."""
        # The action is a literal, because SQLite cannot use the index of fetches for a parameter.
        where = f"""effects CROSS JOIN turns
                    WHERE turn = id AND action = '{action}' AND target {self._sql.among}"""
        return self._select(where, list(targets))

    def edited_paths(self, containing: str) -> list[str]:
        """Return the paths of edited files that contain a text."""
        sql = f"""SELECT DISTINCT target FROM effects
                  WHERE action = 'edit' AND {self._sql.position_of}(target, ?) > 0"""
        return [path for (path,) in self._sql.rows(sql, containing)]

    def latest_edits(self, paths: Iterable[str], until: int, limit: int) -> list[EffectRow]:
        """Return the last edits of these paths up to a time, oldest first.

        A session whose agent records no times has the time of its capture, so it always counts.
        """
        where = f"""effects CROSS JOIN turns
                    WHERE turn = id AND action = 'edit' AND target {self._sql.among}
                    AND (at <= ? OR at = (SELECT started_at FROM sessions
                                          WHERE id = session AND started_at = updated_at))"""
        return self._select(where, list(paths), until, latest=limit)

    def containing(self, action: Action, texts: Collection[str], named: str) -> list[EffectRow]:
        """Return the effects whose target has any of `texts`, and has `named` or was cut short."""
        where = f"""effects CROSS JOIN turns WHERE turn = id AND action = '{action}'
                    AND ({self._has_any([named])} OR length(target) >= {MAX_TARGET})
                    AND {self._has_any(texts)}"""
        return self._select(where, named, *texts)

    def latest_containing(
        self,
        action: Action,
        texts: Collection[str],
        sessions: Iterable[int],
        until: int,
        limit: int,
    ) -> list[EffectRow]:
        """Return some sessions' last effects whose target has any of `texts`, oldest first."""
        where = f"""turns CROSS JOIN effects WHERE turn = id AND session {self._sql.among}
                    AND kind = 'tool_call' AND at <= ? AND action = '{action}'
                    AND {self._has_any(texts)}"""
        return self._select(where, list(sessions), until, *texts, latest=limit)

    def _has_any(self, texts: Collection[str]) -> str:
        return f"({' OR '.join([f'{self._sql.position_of}(target, ?) > 0'] * len(texts))})"

    def result_of(self, call: TurnRow) -> TurnRow | None:
        """Return a tool call's result, or None if there is none soon after it."""
        if not call.call:
            return None
        sql = f"""{SELECT_TURNS} WHERE session = ? AND position BETWEEN ? AND ? AND call = ?
                  AND kind = 'tool_result' AND flags & {FORGOTTEN} = 0 ORDER BY position LIMIT 1"""
        last = call.position + MAX_TURNS_TO_RESULT
        rows = list(self._sql.rows(sql, call.session, call.position, last, call.call))
        return TurnRow(*rows[0]) if rows else None

    def has_failed(self, effect: EffectRow) -> bool | None:
        """Return whether an effect failed.

        Return None if that is not known, because the agent was stopped or records no results.
        """
        if effect.failed is not None:
            return effect.failed
        result = self.result_of(effect.call)
        return bool(result.flags & FAILED) if result else None

    def _select(self, where: str, *parameters: object, latest: int = 0) -> list[EffectRow]:
        """Return the effects that `where` selects, or only the `latest` few, oldest first."""
        sql = f"""SELECT {_CALL_COLUMNS}, action, target, failed, project FROM {where}
                  ORDER BY at DESC, position DESC, {self._sql.arrival} DESC"""
        rows = list(self._sql.rows(f"{sql} LIMIT {latest}" if latest else sql, *parameters))
        return [
            EffectRow(
                call=TurnRow(*call),
                action=action,
                target=target,
                failed=None if failed is None else bool(failed),
                project=project,
            )
            for *call, action, target, failed, project in reversed(rows)
        ]
