"""The names that a server answers to."""

from dataclasses import dataclass
from urllib.parse import urlsplit

from pydantic import AnyHttpUrl, ValidationError

from agent_memory.core.errors import UserError

LOOPBACK = ("127.0.0.1", "localhost", "::1")
MCP_PATH = "/mcp"
MCP_PATHS = (MCP_PATH, f"{MCP_PATH}/")  # as people type it; a client follows no redirect to sign in


@dataclass(frozen=True)
class Address:
    port: int
    host: str = LOOPBACK[0]
    public_url: str | None = None  # as `public_origin` gives it

    @property
    def url(self) -> str:
        """What sign-in links name."""
        return self.public_url or self._local(self.host)

    @property
    def origins(self) -> dict[str, str]:
        """By the Host header that a request to each has."""
        origins = [*map(self._local, LOOPBACK), self.url]
        named = {urlsplit(origin).netloc: origin for origin in origins}
        public = urlsplit(self.url)
        if public.scheme == "https" and not public.port:  # some proxies spell it out
            named[f"{public.netloc}:443"] = self.url
        return named

    def _local(self, host: str) -> str:
        name = f"[{host}]" if ":" in host else host
        return f"http://{name}:{self.port}".removesuffix(":80")


def public_origin(text: str) -> str:
    """As a browser would spell it."""
    try:
        url = urlsplit(str(AnyHttpUrl(text)))
    except ValidationError:
        url = None
    if not url or (url.scheme != "https" and url.hostname not in LOOPBACK):
        raise UserError("--public-url must be an HTTPS address, as in https://memory.example.com.")
    origin = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
    if url.geturl() != f"{origin}/":
        raise UserError(f"--public-url takes the address alone, as in {origin}.")
    return origin
