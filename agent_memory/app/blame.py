"""The use cases of `blame` for lines and commits, over this machine's history and the team's."""

import os
from dataclasses import fields, replace
from typing import TYPE_CHECKING

from agent_memory.app.history import open_history
from agent_memory.blame.attribution import Attribution
from agent_memory.blame.records import StoreRecords
from agent_memory.blame.service import Blame, TracedFile
from agent_memory.blame.target import Target, parse_target
from agent_memory.core.errors import UserError
from agent_memory.recall.service import Filters
from agent_memory.store.context import StoreContext
from agent_memory.team.joined import joined_team

if TYPE_CHECKING:
    from agent_memory.team.client.blame import TeamRecords


class BlameQueries:
    """Traces lines and commits for a caller. `local` leaves out the team's sessions."""

    def __init__(self, store: StoreContext, local: bool = False) -> None:
        self._store = store
        self._team_records: TeamRecords | None = None
        if team := None if local else joined_team(store):
            from agent_memory.team.client import blame  # a machine in no team never loads it

            self._team_records = blame.TeamRecords(store, team)
        self._blame = Blame(store, self._team_records or StoreRecords(store))

    @property
    def team_error(self) -> UserError | None:
        """Why the team's sessions were left out, if the server did not answer."""
        return self._team_records.server_error if self._team_records else None

    def notice(self, attribution: Attribution) -> str | None:
        """Return the sentences that say why an answer may be incomplete, if it may."""
        error = self.team_error
        alone = f"{error} These results are from this machine alone." if error else None
        return " ".join(filter(None, [attribution.notice, alone])) or None

    def trace(self, filters: Filters, revision: str | None) -> Attribution | None:
        """Trace the lines that `filters.file` names, or else the commits that `revision` does.

        Returns None if the question is about a whole file's edits, which need no checkout.
        """
        if isinstance(filters.file, str) and filters.file:
            target = parse_target(filters.file)
            if not (revision or self._names_lines(filters, target)):
                return None
            _refuse_filters(filters)
            return self.lines(target, revision).attribution
        if revision is None:
            return None
        _refuse_filters(filters)
        return self._blame.commits(os.getcwd(), revision)

    def lines(self, target: Target, revision: str | None = None) -> TracedFile:
        """Trace lines of a file as it is in a revision, or else in the working tree."""
        return self._blame.lines(target, revision)

    def _names_lines(self, filters: Filters, target: Target) -> bool:
        """Return whether a colon starts a line's number, and is not in a deleted file's name."""
        if target.first is None:
            return False
        is_here = os.path.lexists(os.path.expanduser(target.path))
        return is_here or not open_history(self._store, local=True).blame(filters, limit=1)


def _refuse_filters(filters: Filters) -> None:
    """Raise UserError for a filter that would hide a line's writer. The checkout is the project."""
    others = replace(filters, file=None, project=None)
    for each in fields(others):
        if getattr(others, each.name) != each.default:
            raise UserError(
                f"The filter `{each.name}` goes with a file, not with lines or commits."
            )
