"""Where an upstream is, and how it is reached: directly, or through the environment's proxy."""

import ipaddress
import re
import urllib.request
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from logitsmith.errors import RequestError, quote

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[ -~]+")
_SET_BY_US = ("content-length", "content-type", "transfer-encoding")
_NAMES_A_SECRET = re.compile(r"(?i)auth|key|token|secret|sig|pass|cookie|credential|^code$")


class Address(NamedTuple):
    """An upstream's address, taken apart.

    Attributes:
        api: The base of OpenAI's routes, which usually ends in /v1.
        query: What follows the question mark of every request.
    """

    api: str
    query: str


def parse_address(url: object) -> Address:
    """The message does not quote the address, since it may hold a password.

    >>> parse_address("https://example.org?api-version=1")
    Address(api='https://example.org/v1', query='api-version=1')
    """
    with suppress(ValueError):
        parts = urlsplit(url if isinstance(url, str) else "")
        has_user = parts.username or parts.password
        if (
            not has_user
            and parts.scheme in ("http", "https")
            and parts.hostname
            and parts.port != 0
        ):
            path = parts.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
            return Address(f"{parts.scheme}://{parts.netloc}{path}", parts.query)
    raise RequestError(
        "Give the upstream as an address such as http://127.0.0.1:11434, with no user in it. A key "
        "goes in --upstream-key."
    )


def proxy_for(url: str) -> str | None:
    """Returns the proxy that the environment names for an address. Loopback never has one."""
    parts = urlsplit(url)
    host = parts.hostname or ""
    if _is_loopback(host) or urllib.request.proxy_bypass(parts.netloc):
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy:
        return None
    if "://" not in proxy:
        return f"http://{proxy}"
    if not proxy.startswith(("http://", "https://")):
        raise RequestError(
            "The environment's proxy is no HTTP proxy. Name one in HTTPS_PROXY, or put the "
            "upstream's host in NO_PROXY."
        )
    return proxy


def checked_headers(headers: Mapping[str, str]) -> dict[str, str]:
    """Refuses a header that cannot be sent. The message quotes no value, which may be a key."""
    for name, value in headers.items():
        if not (isinstance(name, str) and _HEADER_NAME.fullmatch(name)):
            raise RequestError("An upstream's header needs a plain name. Give it as NAME=VALUE.")
        if name.lower() in _SET_BY_US:
            raise RequestError(f"The header {quote(name)} is set by the proxy. Leave it out.")
        if not (isinstance(value, str) and _HEADER_VALUE.fullmatch(value.strip())):
            message = f"The header {quote(name)} is empty, or not plain ASCII. Copy it again."
            raise RequestError(message)
    return {name: value.strip() for name, value in headers.items()}


def secrets_in(headers: Mapping[str, str], query: str) -> list[str]:
    """Returns the values among an operator's headers and query whose names suggest a key.

    >>> secrets_in({"X-Title": "Shop", "cf-aig-authorization": "Bearer a1"}, "v=2&api_key=b2")
    ['a1', 'b2']
    """
    named = [*headers.items(), *parse_qsl(query)]
    values = [value.split() for name, value in named if _NAMES_A_SECRET.search(name)]
    return [words[-1] for words in values if words]


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
        return address.is_loopback or address.is_unspecified
    return host == "localhost" or host.endswith(".localhost")
