"""Where a search looks: in messages and memories, in tool use, or in both."""

from collections.abc import Callable
from typing import Literal

from agent_memory.core.errors import UserError
from agent_memory.recall.search import Results
from agent_memory.recall.service import Filters
from agent_memory.recall.tools.search import with_tool_results

Place = Literal["messages", "tools", "all"]


def search_in(
    place: Place,
    text: str,
    filters: Filters,
    limit: int,
    search_messages: Callable[[], Results],
    search_tools: Callable[[], Results],
) -> Results:
    """Run the search of one place, or run both and combine them."""
    if place == "tools" and filters.role:
        raise UserError("A role says who wrote a message, so it cannot filter tool use.")
    if place == "tools":
        return search_tools()
    if place == "messages" or filters.role:
        return search_messages()
    return with_tool_results(text, search_messages(), search_tools(), limit)
