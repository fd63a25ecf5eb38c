"""The error for a record of one of our own formats that cannot be used."""


class BadRecordError(ValueError):
    """A record is invalid. The message says why, and never quotes the record."""

    @property
    def reason(self) -> str:
        """The label under which `status` counts the skipped record."""
        return f"skipped: {self}"
