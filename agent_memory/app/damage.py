"""Reports an unexpected error as damage, when the store turns out to be damaged."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from agent_memory.core.failures import EXPECTED_ERRORS
from agent_memory.core.home import Home
from sinks.errors import REPAIR_ADVICE, DamagedError


@contextmanager
def reporting_damage(home: Home) -> Iterator[None]:
    """Raise DamagedError in place of an unexpected error, if the store turns out to be damaged.

    SQLite has no checksums, so it can return damaged rows that then break any code at all.
    """
    try:
        yield
    except EXPECTED_ERRORS:
        raise
    except Exception as error:
        from agent_memory.archive.damage.integrity import damaged_files  # seldom needed

        found = None
        with suppress(*EXPECTED_ERRORS):
            found = next(damaged_files(home), None)
        if found:
            path, problem = found
            raise DamagedError(f"{path} is damaged: {problem}. {REPAIR_ADVICE}") from error
        raise
