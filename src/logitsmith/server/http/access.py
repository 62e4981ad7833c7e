"""Who may use the server: the keys, and the checks that keep other web pages out."""

import hmac
import ipaddress
import os
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from starlette.datastructures import Headers

from logitsmith.server.config import Config
from logitsmith.server.http.conventions import Credential
from logitsmith.server.http.errors import HttpError
from logitsmith.server.policies.policy import ServerPolicy, digest_of

_OPEN_PATHS = ("/", "/health", "/ready", "/docs", "/openapi.json")
_NO_POLICY = ServerPolicy(name="")  # for the routes that generate nothing


class Access(NamedTuple):
    """What a request may do.

    Attributes:
        policy: That it is under.
        is_operators: Whether it may see what no client does, which are the counts of shadow rules.
    """

    policy: ServerPolicy
    is_operators: bool = False


def check_access(
    config: Config, method: str, path: str, headers: Headers, credentials: Sequence[Credential]
) -> Access:
    """Raises `HttpError` for a request that may not be served. `credentials` may hold the key."""
    policies = config.policies.current
    keys = _keys_in(headers, credentials)
    is_reading = method in ("GET", "HEAD")
    if path == "/metrics" and is_reading and config.metrics_key is not None:
        _check_metrics_key(config.metrics_key, keys, credentials)
        return Access(_NO_POLICY, is_operators=True)
    if policies.keyless:
        _check_browser(config, headers)
        return Access(policies.keyless, is_operators=True)
    if is_reading and (path in _OPEN_PATHS or path.startswith("/static/")):
        return Access(_NO_POLICY)
    policy = next(filter(None, map(policies.for_key, keys)), None)
    if policy is None:
        raise _refusal("API key", credentials)
    if path == "/metrics" and policies.is_from_file:
        message = "The metrics are not for a policy's key. Start the server with --metrics-key."
        raise HttpError(403, "metrics_key_needed", message)
    return Access(policy)


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost" or host.endswith(".localhost")


def _keys_in(headers: Headers, credentials: Sequence[Credential]) -> list[bytes]:
    offered = (credential.key_in(headers) for credential in credentials)
    return [key.encode("latin-1") for key in offered if key is not None]


def _check_metrics_key(key: str, offered: list[bytes], credentials: Sequence[Credential]) -> None:
    # Digests have one length, so the comparison does not reveal the key's.
    expected = digest_of(os.fsencode(key))
    if not any(hmac.compare_digest(expected, digest_of(one)) for one in offered):
        raise _refusal("metrics key", credentials)


def _refusal(name: str, credentials: Sequence[Credential]) -> HttpError:
    message = f"The {name} is missing or wrong. Send it as `{credentials[0].example()}`."
    return HttpError(401, "invalid_api_key", message)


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
