"""What a team server and its clients agree on. Each operation is a POST of a JSON object."""

from typing import Any, Literal

API_VERSION = 2
API_ROOT = "/api"
MAX_BODY_BYTES = 8 << 20  # as it is sent
MAX_UNPACKED_BYTES = 32 << 20
MAX_TASK_BYTES = 4 << 20  # with its history, as it is handed over
MAX_BATCH_SESSIONS = 500
MAX_BATCH_TURNS = 50_000
REMOVAL_SECONDS = 600.0  # that a client waits for the sessions of a large project to go
MAX_KNOWLEDGE_ITEMS = 200  # memories in one batch, and likewise anchors and removals
STALE_CURSOR = "cursor_conflict"  # the refusal of a removal that would take an unfetched edit

Json = dict[str, Any]
# Every member reaches the team's space. Each has a private one too, for their own machines.
Scope = Literal["team", "private"]
SCOPES: tuple[Scope, ...] = ("team", "private")
