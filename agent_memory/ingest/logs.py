"""The log of ingesters that run with nobody looking."""

import logging
import sys
from logging.handlers import RotatingFileHandler

from agent_memory.core.home import Home

LOG_BYTES = 1 << 20
OLD_LOGS = 2


def start_logging(home: Home) -> None:
    logging.raiseExceptions = False  # a full disk is trouble enough
    handlers: list[logging.Handler] = [
        RotatingFileHandler(home.log, "a", LOG_BYTES, OLD_LOGS, "utf-8", errors="backslashreplace")
    ]
    if sys.stderr.isatty():
        handlers.append(logging.StreamHandler())
    logging.basicConfig(
        format="%(asctime)s %(message)s", datefmt="%Y-%m-%dT%H:%M:%S%z", handlers=handlers
    )
    for package in ("agent_memory", "pipeline"):
        logging.getLogger(package).setLevel(logging.INFO)
