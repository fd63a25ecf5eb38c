"""The version, limits and types that a team server and its clients agree on.

Each operation is a POST of a JSON object to `/api/v<version>/<operation>`. A member's hooks import
this module, so it uses only the standard library.
"""

from typing import Any, Literal

API_VERSION = 2
API_ROOT = "/api"
MAX_BODY_BYTES = 8 << 20  # of a request as it is sent, compressed or not
MAX_UNPACKED_BYTES = 32 << 20  # of a request after decompression
MAX_TASK_BYTES = 4 << 20  # of one task and its history, as sent to the server
MAX_BATCH_SESSIONS = 500
MAX_BATCH_TURNS = 50_000
REMOVAL_SECONDS = 600.0  # how long a client waits for a large project's sessions to be removed
MAX_KNOWLEDGE_ITEMS = 200  # the most memories, anchors or removals in one batch, each
STALE_CURSOR = "cursor_conflict"  # error code: a removal would delete an edit not yet fetched

Json = dict[str, Any]
# Every member reaches the team's space. Each has a private one too, for their own machines.
Scope = Literal["team", "private"]
SCOPES: tuple[Scope, ...] = ("team", "private")
