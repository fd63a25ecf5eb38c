"""Who is making each call to a server on stdio."""

import os
from collections.abc import Mapping
from pathlib import Path

from mcp import types

from agent_memory.connect.agent import Agent
from agent_memory.connect.detect import mcp_client
from agent_memory.connect.registry import AGENTS
from agent_memory.core.config import load_config
from agent_memory.runtime.call_context import CallContexts
from agent_memory.runtime.lease_file import WHILE_OPEN_SECONDS, LeaseFile
from agent_memory.store.caller import Caller
from agent_memory.store.context import StoreContext
from agent_memory.store.ids import new_id
from agent_memory.store.privacy import agent_in
from pipeline.projects import checkout_of


class Callers:
    def __init__(self, store: StoreContext, runtime: str | None, identity: str | None) -> None:
        self._store = store
        self._folder = str(store.home.folder)
        self._runtime = runtime
        self._identity = identity
        self._directory = str(Path.cwd())
        self._connection = new_id("mcp")
        self._last_stamped: str | None = None

    def of(self, call: types.CallToolRequestParams) -> Caller:
        """Identify the caller, and have the shelf serve them under the current config."""
        meta: Mapping[str, object] = call.meta or {}
        agent, session = mcp_client(self._runtime, meta)
        traits = AGENTS.get(agent, Agent())
        known = session if traits.session_meta in meta or traits.server_session() else None
        if traits.session_meta not in meta:
            session = self._last_stamped or session
        directory = self._directory
        if stamp := CallContexts(self._folder, call.name, call.arguments or {}).take(known):
            session = self._last_stamped = stamp[0]
            # Outside a checkout every folder is a project, and a `cd` should not change ours.
            directory = stamp[1] if checkout_of(stamp[1]) else directory
        self._store.serve(load_config(self._store.home.config), agent_in(directory, session))
        caller = self._store.caller(directory, agent, session)
        return caller._replace(identity=self._identity, connection=f"{agent}:{self._connection}")

    def keep_leases(self, caller: Caller) -> None:
        """As hooks do, for an agent that has none."""
        holding = LeaseFile.of(self._folder, caller.session or caller.connection or "")
        if holding.exists():
            programs = AGENTS.get(caller.agent or "", Agent()).programs
            with holding:
                holding.keep(programs, WHILE_OPEN_SECONDS, os.getpid())
