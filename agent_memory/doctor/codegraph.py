"""The `doctor` check of codegraph, and of its index of the current checkout."""

import os

from agent_memory.code.codegraph.graph import Codegraph
from agent_memory.code.codegraph.program import VARIABLE, find_program
from agent_memory.code.codegraph.results import UnavailableError
from agent_memory.core.config import CodeConfig
from agent_memory.doctor.check import Check, Status
from pipeline.projects import checkout_of


def codegraph_check(config: CodeConfig) -> Check:
    """Check codegraph, which only `expand` and `affected` need.

    It is optional, so not having it or not using it here is no fault. A broken one gets a warning.
    """
    try:
        program = find_program(config)
    except UnavailableError as error:
        detail = f"{error.problem.detail}; only `code expand` and `code affected` need it"
        if config.codegraph != CodeConfig().codegraph or os.environ.get(VARIABLE):
            return Check("codegraph", "program", "warning", detail, error.problem.fix)
        return Check("codegraph", "program", "ok", detail, error.problem.fix)
    checkout = checkout_of(os.getcwd())
    if not checkout:
        detail = f"found {program.path}; run `agent-memory doctor` in a checkout to try its index"
        return Check("codegraph", "program", "ok", detail)
    if problem := Codegraph(config, checkout).problem:
        status: Status = "ok" if problem.reason == "no_index" else "warning"
        return Check("codegraph", "index", status, problem.detail, problem.fix)
    return Check("codegraph", "index", "ok", f"the index of {checkout} is up to date")
