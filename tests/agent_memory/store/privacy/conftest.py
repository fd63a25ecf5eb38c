import pytest

from tests.support import git


@pytest.fixture
def clone(home):
    """Makes a repository in the scratch home. The first remote is its origin."""

    def make(folder, *remotes):
        git("init", folder)
        for name, url in zip(("origin", "upstream"), remotes, strict=False):
            git("-C", folder, "remote", "add", name, url)
        return home / folder

    return make
