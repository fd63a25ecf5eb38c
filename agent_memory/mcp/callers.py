"""Identifies the agent, session and directory behind each call to the local MCP server."""

import os
from contextlib import suppress
from pathlib import Path

from agent_memory.connect.agent import Agent
from agent_memory.connect.detect import mcp_client
from agent_memory.connect.registry import AGENTS
from agent_memory.core.config import load_config
from agent_memory.mcp.tool import ToolCall
from agent_memory.runtime.call_context import CallContexts
from agent_memory.runtime.lease_file import WHILE_OPEN_SECONDS, LeaseFile
from agent_memory.store.caller import Caller
from agent_memory.store.context import StoreContext
from agent_memory.store.ids import new_id
from agent_memory.store.privacy import agent_in
from pipeline.projects import checkout_of


class Callers:
    """Identifies callers from a call's metadata, and from what a hook recorded just before it."""

    def __init__(self, store: StoreContext, runtime: str | None, identity: str | None) -> None:
        self._store = store
        self._folder = str(store.home.folder)
        self._runtime = runtime
        self._identity = identity
        self._directory = str(Path.cwd())
        self._connection = new_id("mcp")
        self._last_hook_session: str | None = None

    def identify(self, call: ToolCall) -> Caller:
        """Return the caller, and set the store to their audience and the current config."""
        meta = call.meta or {}
        agent, session = mcp_client(self._runtime, meta)
        adapter = AGENTS.get(agent, Agent())
        known = session if adapter.session_meta in meta or adapter.server_session() else None
        if adapter.session_meta not in meta:
            session = self._last_hook_session or session
        workspaces = (os.path.realpath(root) for root in call.roots if os.path.isdir(root))
        directory = next(workspaces, self._directory)
        from_hook = CallContexts(self._folder, call.name, call.arguments).take(known)
        if from_hook:
            session, hook_directory = from_hook
            self._last_hook_session = session
            # Outside a checkout every folder is a project, and a `cd` should not change ours.
            if checkout_of(hook_directory):
                directory = hook_directory
        self._store.serve(load_config(self._store.home.config), agent_in(directory, session))
        caller = self._store.caller(directory, agent, session)
        return caller._replace(identity=self._identity, connection=f"{agent}:{self._connection}")

    def keep_leases(self, caller: Caller) -> None:
        """Keep the caller's leases alive, as hooks do for the agents that have them."""
        lease_file = LeaseFile.of(self._folder, caller.session or caller.connection or "")
        if lease_file.exists():
            programs = AGENTS.get(caller.agent or "", Agent()).programs
            with suppress(OSError), lease_file:  # a sandbox may not let us write
                lease_file.keep(programs, WHILE_OPEN_SECONDS, os.getpid())
