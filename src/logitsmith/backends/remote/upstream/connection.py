"""HTTP to the one address that the operator named. Every failure becomes an `UpstreamError`."""

import asyncio
import json
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from typing import Any

import aiohttp
import truststore
from pydantic_core import from_json

from logitsmith.backends.remote.upstream.address import (
    checked_headers,
    parse_address,
    proxy_for,
    secrets_in,
)
from logitsmith.backends.remote.upstream.event_stream import Event, EventParser, is_json
from logitsmith.backends.remote.upstream.exchange import StreamHandle
from logitsmith.backends.remote.upstream.failures import cut_off, read_failure, unreadable
from logitsmith.backends.remote.upstream.key import UpstreamKey
from logitsmith.errors import RequestError, UpstreamError, as_sentence

Json = dict[str, Any]

MAX_EVENT_BYTES = 16 << 20  # also of a response that is not streamed
# The beginnings of the names of those headers that a client gets too.
_KEPT_HEADERS = (
    "anthropic-ratelimit-",
    "request-id",
    "retry-after",
    "x-ratelimit-",
    "x-request-id",
    "x-should-retry",
)
_BYTES_AT_ONCE = 16 << 10  # of a stream that are parsed before other replies get their turn
_CONNECT_SECONDS = 10
_IDLE_SECONDS = 4  # llama-server and vLLM close a connection after 5
_LONGEST_MESSAGE = 1 << 16  # characters that are judged; far fewer are quoted
_CHECK_ADDRESS = "Start it, or check its address"
_CHECK_PROXY = "Check HTTPS_PROXY and HTTP_PROXY, or put the upstream's host in NO_PROXY"


class Connection:
    """A pool of connections. Only one event loop may use it.

    Attributes:
        api: The base of OpenAI's routes, which usually ends in /v1.
        root: The base of the server's own routes.
    """

    def __init__(
        self, url: str, key: str | None, timeout: float, headers: Mapping[str, str] | None = None
    ) -> None:
        """`timeout` is the longest silence, in seconds. The `headers` go with every request."""
        address = parse_address(url)
        self.api = address.api
        self.root = self.api.removesuffix("/v1")
        self.timeout = timeout
        self._query = address.query
        further = checked_headers(headers or {})
        self.key = UpstreamKey(key, secrets_in(further, self._query))
        # They go with each request, since aiohttp shows a session's own to the environment's proxy.
        named = [*self.key.headers.items(), *further.items()]
        self._headers = {name.lower(): value for name, value in named}
        self._proxy = proxy_for(self.api)
        self._session: aiohttp.ClientSession | None = None

    def url_of(self, path: str) -> str:
        """Returns where the upstream has one of our own routes."""
        base = self.api if path.startswith("/v1/") else self.root
        return base + path.removeprefix("/v1")

    async def json(
        self, url: str, body: Json | None = None, headers: Mapping[str, str] = {}
    ) -> Json:
        """Returns the object that a route answers. Without a body, the request is a GET."""
        async with self.accepted(url, body, headers) as response:
            return self._parsed(await self.read(response))

    async def events(
        self, url: str, body: Json, handle: StreamHandle | None, headers: Mapping[str, str] = {}
    ) -> AsyncGenerator[list[Json]]:
        """Yields the events of a stream, be it SSE or lines of JSON: a list for each read."""
        async with self.accepted(url, body, headers) as response:
            if handle:
                handle.half_close = partial(_half_close, response)
                handle.headers = self.headers_of(response)
            yield []
            if response.content_type == "application/json":  # it was asked to stream, but did not
                yield [self._parsed(await self.read(response))]
                return
            parser = EventParser()
            key = self.key.stream()
            while data := await response.content.read(_BYTES_AT_ONCE):
                payloads = _payloads_of(parser.feed(data))
                self._check_size(parser.pending_bytes, MAX_EVENT_BYTES)
                for objects in self._objects_in(key.cut(payloads) if key else payloads):
                    yield objects
                if len(data) == _BYTES_AT_ONCE:
                    await asyncio.sleep(0)
            last = list(filter(is_json, _payloads_of(parser.close())))  # it may have been cut off
            for objects in self._objects_in(key.cut(last) + key.finish() if key else last):
                yield objects

    async def lines(self, response: aiohttp.ClientResponse) -> AsyncGenerator[list[bytes]]:
        """Yields the lines that each read finishes, with their ends, and at last what is left."""
        unfinished = bytearray()
        key = self.key.stream()
        async for data in response.content.iter_any():
            *ended, rest = data.split(b"\n")
            lines = [line + b"\n" for line in ended]
            if lines:
                lines[0] = bytes(unfinished) + lines[0]
                unfinished.clear()
            unfinished += rest
            self._check_size(len(unfinished), MAX_EVENT_BYTES)
            yield key.cut(lines) if key else lines
        last = [bytes(unfinished)] if unfinished else []
        if key:
            last = key.cut(last) + key.finish()
        if last:
            yield last

    @asynccontextmanager
    async def accepted(
        self, url: str, body: Json | None, headers: Mapping[str, str] = {}
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Like `open`, but raises unless the status is a success."""
        async with self.open(url, None if body is None else _encoded(body), headers) as response:
            if response.status >= 400:
                raise self._refusal(response, await self.read(response))
            yield response

    @asynccontextmanager
    async def open(
        self, url: str, body: bytes | None, headers: Mapping[str, str] = {}
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Sends a request. Leaving the block before the response's end closes its connection."""
        with self._explained():
            try:
                response = await self._send(url, body, headers)
            except aiohttp.ClientConnectorError:
                raise
            except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError):
                # It may have closed an idle connection.
                response = await self._send(url, body, headers)
            async with response:
                if 300 <= response.status < 400:
                    message = "The upstream redirects, which is not followed. Give its own address."
                    raise UpstreamError(message, code="upstream_redirects")
                yield response

    async def read(self, response: aiohttp.ClientResponse, most: int = MAX_EVENT_BYTES) -> bytes:
        """Returns a whole body, unless it is too large."""
        body = bytearray()
        async for data in response.content.iter_any():
            body += data
            self._check_size(len(body), most)
        return bytes(body)

    def headers_of(self, response: aiohttp.ClientResponse) -> dict[str, str]:
        """Returns those of a response's headers that a client gets too."""
        kept = {
            name.lower(): value
            for name, value in response.headers.items()
            if name.lower().startswith(_KEPT_HEADERS)
        }
        return {
            name: self.key.cut_from(value.encode(errors="replace")).decode()
            for name, value in kept.items()
        }

    def content_type_of(self, response: aiohttp.ClientResponse) -> str:
        given = response.headers.get("Content-Type", "").encode(errors="replace")
        return self.key.cut_from(given).decode()

    def silence(self) -> UpstreamError:
        return UpstreamError(
            f"The upstream sent no text for {self.timeout:g} seconds. See whether it hangs, or "
            "raise --upstream-timeout.",
            code="upstream_timeout",
            status=504,
        )

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def _send(
        self, url: str, body: bytes | None, headers: Mapping[str, str]
    ) -> aiohttp.ClientResponse:
        headers = {**headers, **self._headers}
        self._session = self._session or self._new_session()
        if self._query:
            url = f"{url}?{self._query}"
        if body is None:
            return await self._session.get(url, headers=headers, allow_redirects=False)
        data = aiohttp.BytesPayload(body, content_type="application/json")
        return await self._session.post(url, data=data, headers=headers, allow_redirects=False)

    def _new_session(self) -> aiohttp.ClientSession:
        """aiohttp's own `trust_env` would also send the passwords in ~/.netrc."""
        is_secure = self.api.startswith("https:") or (self._proxy or "").startswith("https:")
        trusted = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if is_secure else True
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS, ssl=trusted),
            proxy=self._proxy,
            cookie_jar=aiohttp.DummyCookieJar(),  # one client's request must not shape another's
            timeout=aiohttp.ClientTimeout(
                connect=min(self.timeout, _CONNECT_SECONDS), sock_read=self.timeout
            ),
        )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """The texts of aiohttp's errors can hold headers and passwords, so none is passed on."""
        try:
            yield
        except aiohttp.ClientConnectorCertificateError:
            fix = "Add its authority to the system's, or name that in SSL_CERT_FILE"
            raise _unreachable("its certificate is not trusted", fix) from None
        except aiohttp.ClientProxyConnectionError:
            raise _unreachable("the environment's proxy is down", _CHECK_PROXY) from None
        except aiohttp.ClientHttpProxyError as error:
            cause = f"the environment's proxy answered {error.status}"
            raise _unreachable(cause, _CHECK_PROXY) from None
        except aiohttp.ClientConnectorError:
            raise _unreachable("it is down", _CHECK_ADDRESS) from None
        except aiohttp.ConnectionTimeoutError:
            raise _unreachable("it does not answer", _CHECK_ADDRESS) from None
        except TimeoutError:
            raise self.silence() from None
        except (aiohttp.ClientError, OSError):
            raise cut_off() from None

    def _objects_in(self, payloads: list[bytes]) -> Iterator[list[Json]]:
        """Yields some events' objects as one list, and then raises any error that followed them."""
        objects = []
        try:
            for payload in payloads:
                objects.append(self._parsed(payload))
        except UpstreamError:
            yield objects
            raise
        yield objects

    def _parsed(self, data: bytes) -> Json:
        data = self.key.cut_from(data)
        try:
            found = from_json(data)
        except ValueError:
            found = _json_or_text(data)
        if not isinstance(found, dict):
            raise unreadable()
        if found.get("type") == "response.failed":
            raise self._failure(found.get("response"))
        if found.get("error") or "error" in (found.get("type"), found.get("object")):
            raise self._failure(found)
        return found

    def _refusal(self, response: aiohttp.ClientResponse, body: bytes) -> UpstreamError:
        found = _json_or_text(body)
        if response.content_type == "text/html":  # a gateway's page says no more than its status
            found = None
        return self._failure(found, response.status, self.headers_of(response))

    def _failure(
        self, body: object, status: int | None = None, headers: Mapping[str, str] | None = None
    ) -> UpstreamError:
        """Returns the error for a refusal, or without a `status`, for one inside a stream."""
        failure = read_failure(body)
        said = self._without_key(failure.message[:_LONGEST_MESSAGE])
        lead = f"The upstream answered {status}" if status else "The upstream failed"
        message = f"{lead}: {as_sentence(said)}"
        if status in (401, 403):
            message += " Check --upstream-key."
        return UpstreamError(
            message,
            param=failure.param and self._without_key(failure.param),
            code=self._without_key(failure.code or "upstream_error"),
            status=status or failure.status or 502,
            retry_after=(headers or {}).get("retry-after"),
            headers=headers,
            said=said,
        )

    def _without_key(self, text: str) -> str:
        return self.key.cut_from_error(text.encode(errors="replace")).decode(errors="replace")

    @staticmethod
    def _check_size(size: int, most: int) -> None:
        if size > most:
            message = f"The upstream sent more than {most >> 20} MiB in one piece."
            raise UpstreamError(f"{message} Check its address.", code="upstream_unreadable")


def _payloads_of(events: list[Event]) -> list[bytes]:
    """Returns the objects in some events. One that is named as an error becomes a plain error."""
    payloads = []
    for event in events:
        if event.name == "error":
            said = _json_or_text(event.data)
            is_wrapped = isinstance(said, dict) and said.get("error")
            payloads.append(json.dumps(said if is_wrapped else {"error": said or "?"}).encode())
        elif event.data.lstrip().startswith(b"{"):
            payloads.append(event.data)
    return payloads


def _unreachable(cause: str, fix: str) -> UpstreamError:
    message = f"The upstream cannot be reached: {cause}. {fix}."
    return UpstreamError(message, code="upstream_unreachable")


def _half_close(response: aiohttp.ClientResponse) -> bool:
    """Closes our side alone, which TLS cannot do. Returns whether it did."""
    link = response.connection
    if (
        link is None
        or link.protocol is None
        or not (link.transport and link.transport.can_write_eof())
    ):
        return False
    link.protocol.force_close()  # so that it does not return to the pool
    link.transport.write_eof()
    return True


def _encoded(body: Json) -> bytes:
    try:
        return json.dumps(body, allow_nan=False).encode()
    except (TypeError, ValueError) as error:
        raise RequestError(f"A field cannot be sent as JSON: {error}. Change it.") from None


def _json_or_text(data: bytes) -> object:
    """Takes bytes that are not UTF-8, and halves of surrogate pairs."""
    text = data.decode(errors="replace")
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
