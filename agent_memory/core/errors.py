"""Errors that are shown to people and agents as they are, with no traceback."""


class UserError(Exception):
    """The message names the cause and, where there is one, the next step.

    `code` and `details` are for programs.
    """

    def __init__(self, message: str, code: str = "invalid", **details: object) -> None:
        super().__init__(message)
        self.code = code
        self.details = details
