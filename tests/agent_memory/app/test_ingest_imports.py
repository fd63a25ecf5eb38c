"""A pass that does not embed loads only what it needs."""

import subprocess
import sys

SCRIPT = """
import atexit, sys
atexit.register(lambda: print(*sys.modules))
from agent_memory.__main__ import main
main()
"""


def test_ingest_without_embedding_imports_neither_search_nor_the_status_report():
    command = [sys.executable, "-c", SCRIPT, "ingest", "--no-embed"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "agent_memory.app.ingest" in loaded
    assert "agent_memory.app.status" not in loaded
    assert {name for name in loaded if name.startswith("agent_memory.recall.")} == {
        "agent_memory.recall.tools",
        "agent_memory.recall.tools.fixes",  # lists the errors that sessions got past
    }
