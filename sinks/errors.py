"""The errors that either back end raises when its store cannot be used."""

REPAIR_ADVICE = (
    "Run `agent-memory repair`, which saves all that is readable and keeps the original."
)


class StoreError(Exception):
    """The store cannot be used. The message says what to do next."""


class DamagedError(StoreError):
    """A database file is damaged."""
