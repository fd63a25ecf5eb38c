"""A server's address, and the host names that it answers to."""

from dataclasses import dataclass
from urllib.parse import urlsplit

from pydantic import AnyHttpUrl, ValidationError

from agent_memory.core.errors import UserError

LOOPBACK = ("127.0.0.1", "localhost", "::1")
MCP_PATH = "/mcp"
# People type both, and a client follows no redirect when it signs in.
MCP_PATHS = (MCP_PATH, f"{MCP_PATH}/")


@dataclass(frozen=True)
class Address:
    """Where a server listens, and the public address of its proxy or tunnel, if it has one."""

    port: int
    host: str = LOOPBACK[0]
    public_url: str | None = None  # as `public_origin` gives it

    @property
    def url(self) -> str:
        """The address that sign-in links name."""
        return self.public_url or self._local_url(self.host)

    @property
    def origins(self) -> dict[str, str]:
        """The origins that the server answers to, keyed by the Host header of a request to each."""
        origins = [*map(self._local_url, LOOPBACK), self.url]
        by_host = {urlsplit(origin).netloc: origin for origin in origins}
        public = urlsplit(self.url)
        if public.scheme == "https" and not public.port:  # some proxies spell it out
            by_host[f"{public.netloc}:443"] = self.url
        return by_host

    def _local_url(self, host: str) -> str:
        name = f"[{host}]" if ":" in host else host
        return f"http://{name}:{self.port}".removesuffix(":80")


def refuse_unencrypted(host: str, public_url: str | None) -> None:
    """Raise UserError if listening on `host` would expose plain HTTP with no proxy in front."""
    if host not in LOOPBACK and not public_url:
        raise UserError(
            f"On {host}, your history would cross the network unencrypted. Put an HTTPS proxy in"
            " front, and name it with --public-url."
        )


def public_origin(text: str) -> str:
    """Return the origin of a --public-url, as a browser would spell it. Raises UserError."""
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
