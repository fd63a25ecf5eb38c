"""Adds a use case's notice about the team server to a tool's reply or error."""

from collections.abc import Callable

from agent_memory.core.errors import UserError


def reply_with_notice(answer: Callable[[Callable[[str], None]], str]) -> str:
    """Call `answer` with a function that collects notices, and append them to the outcome."""
    notices: list[str] = []
    try:
        reply = answer(notices.append)
    except UserError as error:
        raise UserError("\n".join([str(error), *notices]), error.code, **error.details) from None
    return "\n".join([reply, *notices])
