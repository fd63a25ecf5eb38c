"""Servers as real processes, which can be killed."""

import os
import subprocess
from urllib.parse import urlsplit

import httpx2

from tests import support


class ServerProcess:
    """A `serve` process that keeps its port from one start to the next."""

    def __init__(self, home, database_url):
        self.port = 0
        self._process = None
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
        command = [support.COMMAND, "serve", "--port", str(self.port)]
        self._process = subprocess.Popen(command, stdout=subprocess.PIPE, env=self._variables)
        self.port = urlsplit(self._process.stdout.readline().decode()).port
        assert self.get("/healthz").status_code == 200

    def kill(self):
        self._process.kill()
        self._process.wait()
        self._process.stdout.close()

    def get(self, path):
        return httpx2.get(self.url + path, trust_env=False, verify=False, timeout=60)
