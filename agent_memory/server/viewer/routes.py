"""The routes of the viewer's pages. The server puts them all behind sign-in."""

from starlette.routing import Route

from agent_memory.server.viewer import (
    blame,
    forget,
    health,
    memory,
    memory_forms,
    recap,
    replay,
    search,
    sessions,
    work,
)
from agent_memory.server.viewer.team_session import or_from_team

ROUTES = [
    Route("/", sessions.sessions),
    Route("/search", search.search),
    Route("/recap", recap.recap),
    Route("/sessions/{id:path}", or_from_team(replay.replay)),
    Route("/turns/{ref}", or_from_team(replay.turn)),
    Route("/turns/{ref}/fold", replay.fold),
    Route("/turns/{ref}/text", replay.plain_text),
    Route("/changes/{id:path}", blame.changes),
    Route("/file", blame.file),
    Route("/forget/{id:path}", forget.forget, methods=["GET", "POST"]),
    Route("/removals", forget.removals),
    Route("/memory", memory.listing),
    Route("/memory/new", memory_forms.new, methods=["GET", "POST"]),
    Route("/memory/{id}", memory.read),
    Route("/memory/{id}/history", memory.history),
    Route("/memory/{id}/edit", memory_forms.editor),
    Route("/memory/{id}/edit", memory_forms.save, methods=["POST"]),
    Route("/memory/{id}/change", memory_forms.change, methods=["POST"]),
    Route("/work", work.board),
    Route("/work/{id}", work.task),
    Route("/health", health.health),
]
