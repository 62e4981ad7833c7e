"""Who may use the server: the API key, and the checks that keep other web pages out."""

import hashlib
import hmac
import ipaddress
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers

from logitsmith.server.config import Config
from logitsmith.server.http.conventions import Credential
from logitsmith.server.http.errors import HttpError

_OPEN_PATHS = ("/", "/health", "/ready", "/docs", "/openapi.json")


def check_access(
    config: Config, method: str, path: str, headers: Headers, credentials: Sequence[Credential]
) -> None:
    """Raises `HttpError` for a request that may not be served. `credentials` may hold the key."""
    if config.api_key is None:
        _check_browser(config, headers)
        return
    is_open_path = path in _OPEN_PATHS or path.startswith("/static/")
    if not (is_open_path and method in ("GET", "HEAD")):
        _check_key(config.api_key, headers, credentials)


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost" or host.endswith(".localhost")


def _check_key(key: str, headers: Headers, credentials: Sequence[Credential]) -> None:
    # Digests have one length, so the comparison does not reveal the key's.
    expected_digest = hashlib.sha256(key.encode()).digest()
    for credential in credentials:
        offered = credential.key_in(headers)
        if offered is None:
            continue
        offered_digest = hashlib.sha256(offered.encode("latin-1")).digest()
        if hmac.compare_digest(expected_digest, offered_digest):
            return
    message = f"The API key is missing or wrong. Send it as `{credentials[0].example()}`."
    raise HttpError(401, "invalid_api_key", message)


def _check_browser(config: Config, headers: Headers) -> None:
    """Refuses requests from other web pages.

    Without a key, any page that the user visits could post here, or point its own name here.
    """
    host = headers.get("host", "")
    origin = headers.get("origin")
    is_own_name = _cannot_be_rebound(host)
    if config.is_local and not is_own_name:
        message = "Address this server as 127.0.0.1 or localhost, or start it with --api-key."
        raise HttpError(403, "foreign_host", message)
    if origin is None or origin in config.cors_origins or "*" in config.cors_origins:
        return
    if not (is_own_name and origin.partition("://")[2] == host):
        message = "Pages from that origin may not use this server. Allow it with --cors-origin."
        raise HttpError(403, "foreign_origin", message)


def _cannot_be_rebound(host: str) -> bool:
    """Whether a Host header is localhost or an IP address, which no DNS rebinding can give."""
    with suppress(ValueError):
        name = urlsplit(f"//{host}").hostname or "localhost"
        return is_loopback(name) or ipaddress.ip_address(name) is not None
    return False
