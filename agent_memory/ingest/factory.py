"""Builds the sources and the capture pipeline from the config and the environment."""

import os
from pathlib import Path

from agent_memory.core.config import Config
from agent_memory.core.home import Home
from agent_memory.core.paths import home_folder
from agent_memory.store.privacy import configured_policy
from pipeline.capture import Capture
from pipeline.protocols import Sink, Source
from pipeline.redaction import Redactor
from sources.registry import SOURCES


def configured_sources(config: Config) -> list[Source]:
    """Return a source for each agent that is not excluded, with its extra roots."""
    environ = os.environ | {"AGENT_MEMORY_HOME": home_folder()}  # the inbox is in it
    return [
        source(environ, [Path(root).expanduser().absolute() for root in config.roots.get(name, [])])
        for name, source in SOURCES.items()
        if name not in config.capture.exclude_agents
    ]


def configured_capture(home: Home, config: Config, sink: Sink) -> Capture:
    """Return the pipeline into `sink`, with the user's privacy policy and redaction patterns."""
    redactor = Redactor(config.privacy.patterns)
    return Capture(configured_sources(config), sink, configured_policy(home, config), redactor)
