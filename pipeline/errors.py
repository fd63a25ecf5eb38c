"""The error for a record of one of our own formats that cannot be used."""


class BadRecordError(ValueError):
    @property
    def reason(self) -> str:
        """As damage is counted."""
        return f"skipped: {self}"
