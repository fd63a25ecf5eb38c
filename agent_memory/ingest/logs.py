"""The log file of the watcher and of the passes that hooks start."""

import logging
import sys
from logging.handlers import RotatingFileHandler

from agent_memory.core.home import Home

LOG_BYTES = 1 << 20
OLD_LOGS = 2


def start_logging(home: Home) -> None:
    """Log to a rotating file in the store's folder, and to stderr too if that is a terminal."""
    logging.raiseExceptions = False  # a full disk is trouble enough
    file = RotatingFileHandler(
        home.log,
        maxBytes=LOG_BYTES,
        backupCount=OLD_LOGS,
        encoding="utf-8",
        errors="backslashreplace",
    )
    handlers: list[logging.Handler] = [file]
    if sys.stderr.isatty():
        handlers.append(logging.StreamHandler())
    logging.basicConfig(
        format="%(asctime)s %(message)s", datefmt="%Y-%m-%dT%H:%M:%S%z", handlers=handlers
    )
    for package in ("agent_memory", "pipeline"):
        logging.getLogger(package).setLevel(logging.INFO)
