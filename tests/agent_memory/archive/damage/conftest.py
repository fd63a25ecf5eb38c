"""A store that is filled once, and copied for each test that damages it."""

import os
import shutil

import pytest

from agent_memory.core.home import Home
from tests.agent_memory.archive.damage import stores
from tests.conftest import AGENT_VARIABLES


@pytest.fixture(scope="session")
def template_store(tmp_path_factory):
    """Return a folder with a home and its store, and the records of that store's export."""
    folder = tmp_path_factory.mktemp("template_store")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(AGENT_VARIABLES)]:
            patch.delenv(name)
        patch.setenv("HOME", str(folder / "home"))
        patch.setenv("AGENT_MEMORY_HOME", str(folder / "store"))
        stores.fill(folder / "home")
        return folder, stores.exported()[0]


@pytest.fixture
def sound_records(template_store, home):
    """Give this test a copy of the store and the agents' files, and return the export's records."""
    folder, records = template_store
    shutil.copytree(folder / "home", home, dirs_exist_ok=True)
    shutil.copytree(folder / "store", Home().folder)
    return records
