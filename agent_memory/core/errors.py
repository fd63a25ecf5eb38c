"""The error that is shown to people and agents as a message, with no traceback."""


class UserError(Exception):
    """A failure whose message names the cause and, where there is one, the next step.

    `code` and `details` are for programs that read the JSON output.
    """

    def __init__(self, message: str, code: str = "invalid", **details: object) -> None:
        super().__init__(message)
        self.code = code
        self.details = details
