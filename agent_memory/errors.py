"""Errors that are shown to people and agents as they are, with no traceback."""


class UserError(Exception):
    """The message names the cause and, where there is one, the next step."""
