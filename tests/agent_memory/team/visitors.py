"""A member's browser, whose requests go to each of a team's servers in turn."""

from contextlib import closing
from itertools import cycle
from urllib.parse import urlsplit

import httpx2

from agent_memory.accounts.sign_ins import link_to
from tests.web_server import Site

PUBLIC_URL = "https://memory.example.com"


class Balancer(httpx2.BaseTransport, httpx2.AsyncBaseTransport):
    """A transport that acts as a proxy that ends TLS. It connects only to the servers given."""

    def __init__(self, sites):
        self._ports = cycle([site.app.state.address.port for site in sites])

    def handle_request(self, request):
        with closing(httpx2.HTTPTransport(verify=False)) as transport:
            response = transport.handle_request(self._forwarded(request, request.read()))
            return self._buffered(response, b"".join(response.iter_raw()))

    async def handle_async_request(self, request):
        async with httpx2.AsyncHTTPTransport(verify=False) as transport:
            forwarded = self._forwarded(request, await request.aread())
            response = await transport.handle_async_request(forwarded)
            return self._buffered(response, b"".join([part async for part in response.aiter_raw()]))

    def _forwarded(self, request, body):
        assert request.url.host == urlsplit(PUBLIC_URL).hostname
        url = request.url.copy_with(scheme="http", host="127.0.0.1", port=next(self._ports))
        headers = {**request.headers, "x-forwarded-proto": "https"}
        return httpx2.Request(request.method, url, headers=headers, content=body)

    def _buffered(self, response, body):
        return httpx2.Response(response.status_code, headers=response.headers, content=body)


class Visit(Site):
    """A `Site` whose `browser` is signed in as the machine's member."""

    def __init__(self, sites, machine):
        self.url = PUBLIC_URL
        self._balancer = Balancer(sites)
        self._machine = machine
        self.browser = self.new_browser()
        self.stranger = self.new_browser()
        assert self.browser.post("/sign-in", data={"token": self.link()}).status_code == 303

    def new_browser(self):
        headers = {"Accept": "text/html"}
        return httpx2.Client(base_url=self.url, headers=headers, transport=self._balancer)

    def link(self):
        with self._machine.team() as team:
            return link_to(self.url, team.ask("sign_in_token", seconds=30)["token"])
