"""Servers as real processes, which can be killed."""

import os
from urllib.parse import urlsplit

import httpx2

from tests import support


class ServerProcess:
    """A `serve` process that keeps its port from one start to the next."""

    def __init__(self, home, database_url):
        self.port = 0
        self._process = None
        self._output = None
        self._variables = os.environ | {
            "AGENT_MEMORY_HOME": str(home.folder),
            "AGENT_MEMORY_DATABASE_URL": database_url or "",
        }

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def start(self):
        ours, theirs = os.pipe()
        self._process = support.start(
            "serve", "--port", self.port, stdout=theirs, env=self._variables
        )
        os.close(theirs)
        self._output = os.fdopen(ours)
        self.port = urlsplit(self._output.readline()).port
        assert self.get("/healthz").status_code == 200

    def kill(self):
        self._process.kill()
        self._process.wait()
        self._output.close()

    def get(self, path):
        return httpx2.get(self.url + path, trust_env=False, verify=False, timeout=60)
