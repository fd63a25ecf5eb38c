"""A call from this machine, which knows its checkout."""

from collections.abc import Mapping
from typing import Any

from agent_memory.knowledge.caller import Caller
from agent_memory.recall.shelf import Shelf
from agent_memory.work.identity import identity
from agent_memory.work.model import Data
from agent_memory.work.work import Work
from pipeline.projects import head_of


def call(shelf: Shelf, caller: Caller, action: str, arguments: Mapping[str, Any] = {}) -> Data:
    branch, commit = head_of(caller.directory) if caller.directory else (None, None)
    name = identity(shelf.config, caller.identity)
    caller = caller._replace(identity=name, branch=branch, commit=commit)
    return Work(shelf, caller).do(action, arguments)
