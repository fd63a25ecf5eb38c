"""Generates and hashes the secrets that a server hands out: keys, tokens and cookies."""

import hashlib
import secrets


def new_secret() -> str:
    return secrets.token_urlsafe(32)


def digest(secret: str) -> str:
    """Return the hash that is stored for a secret. Secrets are random, so a fast hash will do."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
