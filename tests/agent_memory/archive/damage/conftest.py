import os
import shutil

import pytest

from agent_memory.core.home import Home
from tests.agent_memory.archive.damage import stores
from tests.conftest import AGENT_VARIABLES


@pytest.fixture(scope="session")
def filled(tmp_path_factory):
    """A folder with a home and its store, and that store's export."""
    folder = tmp_path_factory.mktemp("filled")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(AGENT_VARIABLES)]:
            patch.delenv(name)
        patch.setenv("HOME", str(folder / "home"))
        patch.setenv("AGENT_MEMORY_HOME", str(folder / "store"))
        stores.fill(folder / "home")
        return folder, stores.exported()[0]


@pytest.fixture
def whole(filled, home):
    """Gives this test that store and those agents' files, and returns the export."""
    folder, records = filled
    shutil.copytree(folder / "home", home, dirs_exist_ok=True)
    shutil.copytree(folder / "store", Home().folder)
    return records
