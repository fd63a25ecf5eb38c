"""Runs a real PostgreSQL with pgvector for tests, in a temporary folder."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

PROGRAMS = Path(os.environ.get("POSTGRES_BIN") or Path(__file__).parent.parent / ".postgres/bin")
BLANK = "template1"  # the database that `createdb` copies
_USER = {"user": "nobody"} if os.geteuid() == 0 else {}  # it refuses to run as root


class Cluster:
    """One PostgreSQL server on a free local port."""

    def __init__(self, folder, settings):
        self._data = folder / "data"
        self._settings = settings
        self._process = None
        with socket.socket() as spare:
            spare.bind(("127.0.0.1", 0))
            self.port = spare.getsockname()[1]
        if self._data.exists():  # the benchmark keeps its own
            return
        initdb = [PROGRAMS / "initdb", "--no-sync", "-U", "postgres", "-E", "UTF8", self._data]
        subprocess.run([*initdb, "--locale=C"], check=True, capture_output=True, cwd="/", **_USER)

    def start(self):
        """Start the server, and wait until it accepts connections."""
        import psycopg

        settings = {"listen_addresses": "127.0.0.1", "port": self.port, **self._settings}
        options = [f"--{name}={value}" for name, value in settings.items()]
        command = [PROGRAMS / "postgres", "-D", self._data, "-k", "", *options]
        self._process = subprocess.Popen(command, stderr=subprocess.DEVNULL, cwd="/", **_USER)
        while self._process.poll() is None:
            try:
                return psycopg.connect(self.url("postgres")).close()
            except psycopg.OperationalError:
                time.sleep(0.05)
        raise RuntimeError("PostgreSQL did not start")

    @property
    def pid(self):
        return self._process.pid

    def stop(self):
        self._process.send_signal(signal.SIGINT)
        self._process.wait()

    def crash(self):
        """Stop the server with no checkpoint, so that the next start has to recover."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    def url(self, database):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def new_database(self, template=None):
        """Create a database and return its URL. It is blank, or a copy of the one at `template`."""
        name = f"test_{uuid.uuid4().hex}"
        source = _name_in(template) if template else BLANK
        self._administer(f"CREATE DATABASE {name} TEMPLATE {source} STRATEGY FILE_COPY")
        return self.url(name)

    def drop(self, url):
        self._administer(f"DROP DATABASE {_name_in(url)} WITH (FORCE)")

    def _administer(self, statement):
        import psycopg

        with psycopg.connect(self.url("postgres"), autocommit=True) as db:
            db.execute(statement)


def _name_in(url):
    return url.rpartition("/")[2]


@contextmanager
def running_postgres(**settings):
    """Run a new server with these settings for the length of a block."""
    if not (PROGRAMS / "postgres").exists():
        raise RuntimeError(f"There is no PostgreSQL in {PROGRAMS}. Run `make postgres`.")
    with tempfile.TemporaryDirectory() as folder:
        if _USER:
            shutil.chown(folder, _USER["user"])
        cluster = Cluster(Path(folder), settings)
        cluster.start()
        try:
            yield cluster
        finally:
            cluster.crash()
