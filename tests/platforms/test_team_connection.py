"""How a Mac reaches a team server: with the Keychain's roots, and by leave of the system."""

import errno
import ssl
from types import SimpleNamespace

import pytest
import truststore

from agent_memory.team.client import http


@pytest.mark.parametrize("platform", ["darwin", "linux"])
def test_certificates_are_checked_against_the_systems_roots(monkeypatch, platform):
    monkeypatch.setattr(http, "sys", SimpleNamespace(platform=platform))
    context = http._system_trust()
    assert isinstance(context, truststore.SSLContext) == (platform == "darwin")
    assert (context.verify_mode, context.check_hostname) == (ssl.CERT_REQUIRED, True)


@pytest.mark.parametrize("platform", ["darwin", "linux"])
def test_no_route_on_a_mac_names_the_permission(monkeypatch, platform):
    monkeypatch.setattr(http, "sys", SimpleNamespace(platform=platform))
    cause = http._cause(OSError(errno.EHOSTUNREACH, "No route to host"))
    assert cause.startswith("No route to host")
    assert ("Local Network" in cause) == (platform == "darwin")
