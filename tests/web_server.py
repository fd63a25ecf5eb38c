"""A real server on a free port, in a thread of the test's process."""

import asyncio
import re
import threading
from contextlib import closing, contextmanager, suppress

import httpx2
import uvicorn

from agent_memory.accounts.sign_ins import SignIns
from agent_memory.core.home import Home
from agent_memory.server.address import Address
from agent_memory.server.asgi import build_app
from agent_memory.server.main import listen, web_server
from agent_memory.team.server.backend import open_backend
from pipeline.clock import now


class Site:
    """A running server and two HTTP clients: `browser` is signed in, and `stranger` is not."""

    def __init__(self, app, db):
        self.app = app
        self.db = db
        self.url = app.state.address.url
        self.browser = self.new_browser()
        self.stranger = self.new_browser()
        self.browser.post("/sign-in", data={"token": self.link()})

    def new_browser(self, **options):
        """Return an HTTP client that is not signed in."""
        local = f"http://127.0.0.1:{self.app.state.address.port}"
        # Without `verify`, each would spend 20 ms on loading certificates.
        options |= {"verify": False, "trust_env": False, "timeout": 30}
        return httpx2.Client(base_url=local, headers={"Accept": "text/html"}, **options)

    def link(self):
        """Return a new sign-in link, which a real browser can open too."""
        return SignIns(self.db).new_link(self.url)

    def get(self, path, **query):
        return self.browser.get(path, params=query or None)

    def post(self, path, **fields):
        """Post a form from the signed-in browser, with its CSRF token."""
        return self.browser.post(path, data={"csrf": self.csrf(), **fields})

    def csrf(self):
        """Return the signed-in browser's CSRF token."""
        return re.search(r'name="csrf" value="(\w+)"', self.get("/no-such-page").text)[1]


class _QuickServer(uvicorn.Server):
    """Stops as soon as it is told to. Uvicorn's own sleeps for up to 0.2 s on the way."""

    def __init__(self, config):
        super().__init__(config)
        self.stopping = threading.Event()

    async def main_loop(self):
        await self.on_tick(0)  # sets the default headers
        await asyncio.to_thread(self.stopping.wait)

    async def shutdown(self, sockets=None):
        state = self.server_state
        for server in self.servers:
            server.close()
        with suppress(TimeoutError):
            async with asyncio.timeout(self.config.timeout_graceful_shutdown):
                while state.connections or state.tasks:
                    for connection in list(state.connections):
                        connection.shutdown()
                    await asyncio.sleep(0.002)
        for task in state.tasks:
            task.cancel()
        await self.lifespan.shutdown()


@contextmanager
def serving(clock=now, public_url=None, home=None, database_url=None):
    """Run a server for the length of the block, and yield its `Site`."""
    home = home or Home()
    with listen("127.0.0.1", 0) as listener, open_backend(home, database_url, clock) as backend:
        address = Address(listener.getsockname()[1], public_url=public_url)
        app = build_app(home, address, backend, clock)
        server = _QuickServer(web_server(app).config)
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            site = Site(app, backend.accounts)
            with closing(site.browser), closing(site.stranger):
                yield site
        finally:
            server.stopping.set()
            thread.join()
