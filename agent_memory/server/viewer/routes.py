"""The routes of the viewer's pages. The server puts them all behind sign-in."""

from starlette.routing import Route

from agent_memory.server.viewer import (
    blame,
    forget,
    health,
    memory,
    recap,
    replay,
    search,
    sessions,
    work,
)

ROUTES = [
    Route("/", sessions.sessions),
    Route("/search", search.search),
    Route("/recap", recap.recap),
    Route("/sessions/{id:path}", replay.replay),
    Route("/turns/{ref}", replay.turn),
    Route("/turns/{ref}/fold", replay.fold),
    Route("/turns/{ref}/text", replay.plain_text),
    Route("/changes/{id:path}", blame.changes),
    Route("/file", blame.file),
    Route("/forget/{id:path}", forget.forget, methods=["GET", "POST"]),
    Route("/memory", memory.listing),
    Route("/memory/{id}", memory.read),
    Route("/memory/{id}/history", memory.history),
    Route("/memory/{id}/edit", memory.editor),
    Route("/memory/{id}/edit", memory.save, methods=["POST"]),
    Route("/memory/{id}/change", memory.change, methods=["POST"]),
    Route("/work", work.board),
    Route("/work/{id}", work.task),
    Route("/health", health.health),
]
