"""Checks our own components: the config, the store, the model, the service and hooks' errors."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress

from agent_memory.app.folder_access import how_to_grant_access
from agent_memory.app.status import status_report
from agent_memory.app.stores import open_store
from agent_memory.archive.damage.integrity import damaged_files
from agent_memory.core import store_files
from agent_memory.core.config import Config, load_config
from agent_memory.core.failures import EXPECTED_ERRORS, error_message
from agent_memory.core.home import Home
from agent_memory.core.text import format_count
from agent_memory.doctor.check import Check
from agent_memory.doctor.codegraph import codegraph_check
from agent_memory.doctor.privacy import privacy_checks
from agent_memory.doctor.team import team_checks
from agent_memory.service import control
from agent_memory.store.privacy import Audience
from pipeline.clock import DAY, now
from pipeline.embedding.model import ModelUnavailableError, is_prepared, model_folder
from sinks.errors import REPAIR_ADVICE
from sinks.sqlite.database import connect, transaction

_RUN_INGEST = "Run `agent-memory ingest`."


def own_checks(home: Home, audience: Audience) -> Iterator[Check]:
    """Run every check that does not concern one agent."""
    try:
        config = load_config(home.config)
    except EXPECTED_ERRORS as error:
        yield Check("config", "read", "failure", error_message(error, home), "Correct that line.")
        config = Config()
    yield from _store_checks(home, config, audience)
    yield _model_check(home, config)
    yield _service_check(home)
    yield from team_checks(home, config)
    yield codegraph_check(config.code)
    yield from _hook_error_checks(home)


def _store_checks(home: Home, config: Config, audience: Audience) -> Iterator[Check]:
    try:
        damage = [f"{path} is damaged: {problem}" for path, problem in damaged_files(home)]
        if damage:
            yield Check("store", "open", "failure", "; ".join(damage), REPAIR_ADVICE)
            return
        if not home.history.exists():
            yield Check("store", "open", "warning", "nothing is captured yet", _RUN_INGEST)
            return
        with closing(connect(home.history)) as db, transaction(db):
            db.execute("UPDATE counters SET seq = seq")  # proves that it can be written
        with open_store(home, config, audience) as store:
            report = status_report(store)
    except EXPECTED_ERRORS as error:
        yield Check("store", "open", "failure", str(error), error_message(error, home))
        return
    yield Check("store", "open", "ok", f"sound, with {format_count(report['sessions'], 'session')}")
    if deferred := report["deferred"]:
        detail = f"{format_count(len(deferred), 'file')} could not be read"
        yield Check("store", "deferred", "warning", detail, "See `agent-memory ingest deferred`.")
    for folder in report["ingester"]["unreadable"] if report["ingester"] else []:
        detail = (
            f"the watcher cannot read in {folder}, so only hooks can tell it the projects there"
        )
        yield Check("service", "folders", "warning", detail, how_to_grant_access())
    for drift in report["drift"]:
        yield Check(drift["agent"], "format", "warning", drift["message"], "Upgrade agent-memory.")
    yield from privacy_checks(report["privacy"])


def _model_check(home: Home, config: Config) -> Check:
    name = config.embedding.model
    folder = model_folder(home.models, name)
    if not config.embedding.enabled:
        return Check("model", "embed", "ok", "off in config.toml")
    if missing := config.embedding.missing_library:
        fix = "Install it with one of those Pythons if you can, or set `embedding.enabled = false`."
        return Check("model", "embed", "warning", f"search uses keywords. {missing}", fix)
    if not is_prepared(folder):
        detail = f"{name} is not downloaded yet, so search uses keywords"
        return Check("model", "embed", "warning", detail, _RUN_INGEST)
    from pipeline.embedding.encoder import OnnxEncoder  # slow to import

    try:
        OnnxEncoder(folder).encode_query("a question")
    except ModelUnavailableError as error:
        fix = f"Delete {folder}, then run `agent-memory ingest`."
        return Check("model", "embed", "failure", str(error), fix)
    return Check("model", "embed", "ok", f"{name} embeds a query")


def _service_check(home: Home) -> Check:
    try:
        status = control.status()
    except EXPECTED_ERRORS as error:
        return Check(
            "service",
            "run",
            "failure",
            error_message(error, home),
            "See `agent-memory service logs`.",
        )
    install = "Run `agent-memory service install`."
    if status.problem:
        return Check("service", "run", "failure", "it is not capturing", status.problem)
    if status.installed and status.store != str(home.folder):
        return Check(
            "service", "run", "failure", f"it fills another store, {status.store}", install
        )
    if status.installed and not status.running:
        detail = "it is installed, but not running"
        if status.error:
            detail += f": {status.error}"
        return Check("service", "run", "failure", detail, install)
    if status.watcher_pid:
        return Check("service", "run", "ok", f"process {status.watcher_pid} is watching")
    fix = install if status.manager else "Run `agent-memory ingest --watch` in the foreground."
    return Check("service", "run", "warning", "no watcher runs, so only hooks capture", fix)


def _hook_error_checks(home: Home) -> Iterator[Check]:
    """Warn of the most frequent errors that hooks have logged in the last day."""
    recent = Counter[tuple[str, str]]()
    with suppress(OSError):
        for line in (home.folder / store_files.HOOK_ERRORS).read_bytes().splitlines():
            with suppress(ValueError):
                entry = json.loads(line)
                if entry["at"] > now() - DAY:
                    recent[entry["hook"], entry["error"]] += 1
    for (hook, error), count in recent.most_common(5):
        detail = f"{hook} failed {format_count(count, 'time')} in the last day: {error}"
        fix = f"If that is mended, delete {home.folder / store_files.HOOK_ERRORS}."
        yield Check("hooks", "errors", "warning", detail, fix)
