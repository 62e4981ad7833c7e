"""HTTP to the one address that the operator named. Every failure becomes an `UpstreamError`."""

import json
import re
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import aiohttp
from pydantic_core import from_json

from logitsmith.backends.remote.upstream.exchange import StreamHandle
from logitsmith.backends.remote.upstream.key import UpstreamKey
from logitsmith.errors import RequestError, UpstreamError, as_sentence

Json = dict[str, Any]

MAX_EVENT_BYTES = 16 << 20  # also of a response that is not streamed
_KEPT_HEADERS = ("Content-Type", "Retry-After")
_CONNECT_SECONDS = 10
_IDLE_SECONDS = 4  # llama-server and vLLM close a connection after 5
_LONGEST_MESSAGE = 1 << 16  # characters that are judged; far fewer are quoted


class Connection:
    """A pool of connections. Only one event loop may use it.

    Attributes:
        api: The base of OpenAI's routes, which usually ends in /v1.
        root: The base of the server's own routes.
    """

    def __init__(self, url: str, key: str | None, timeout: float) -> None:
        """`timeout` is the longest silence, in seconds."""
        self.api = _api_of(url)
        self.timeout = timeout
        self.key = UpstreamKey(key)
        self.root = self.api.removesuffix("/v1")
        self._session: aiohttp.ClientSession | None = None

    async def json(self, url: str, body: Json | None = None) -> Json:
        """Returns the object that a route answers. Without a body, the request is a GET."""
        async with self.accepted(url, body) as response:
            return self._parsed(await self.read(response))

    async def events(
        self, url: str, body: Json, handle: StreamHandle | None
    ) -> AsyncGenerator[list[Json]]:
        """Yields the events of a stream, be it SSE or lines of JSON: a list for each read."""
        async with self.accepted(url, body) as response:
            if handle:
                handle.half_close = partial(_half_close, response)
            yield []
            if response.content_type == "application/json":  # it was asked to stream, but did not
                yield [self._parsed(await self.read(response))]
                return
            async for lines in self.lines(response):
                whole = (line for line in lines if line.endswith(b"\n"))
                payloads = (line.removeprefix(b"data:").strip() for line in whole)
                yield [self._parsed(payload) for payload in payloads if payload[:1] == b"{"]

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
    async def accepted(self, url: str, body: Json | None) -> AsyncIterator[aiohttp.ClientResponse]:
        """Like `open`, but raises unless the status is a success."""
        async with self.open(url, None if body is None else _encoded(body)) as response:
            if response.status >= 400:
                raise self._refusal(response, await self.read(response))
            yield response

    @asynccontextmanager
    async def open(self, url: str, body: bytes | None) -> AsyncIterator[aiohttp.ClientResponse]:
        """Sends a request. Leaving the block before the response's end closes its connection."""
        with self._explained():
            try:
                response = await self._send(url, body)
            except aiohttp.ClientConnectorError:
                raise
            except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError):
                response = await self._send(url, body)  # it may have closed an idle connection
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
        kept = {name: response.headers[name] for name in _KEPT_HEADERS if name in response.headers}
        return {
            name: self.key.cut_from(value.encode(errors="replace")).decode()
            for name, value in kept.items()
        }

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

    async def _send(self, url: str, body: bytes | None) -> aiohttp.ClientResponse:
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS),
            headers=self.key.headers,
            cookie_jar=aiohttp.DummyCookieJar(),  # one client's request must not shape another's
            timeout=aiohttp.ClientTimeout(
                connect=min(self.timeout, _CONNECT_SECONDS), sock_read=self.timeout
            ),
        )
        if body is None:
            return await self._session.get(url, allow_redirects=False)
        data = aiohttp.BytesPayload(body, content_type="application/json")
        return await self._session.post(url, data=data, allow_redirects=False)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            cause = "it does not answer"
            if isinstance(error, aiohttp.ClientConnectorError):
                cause = "its certificate is not trusted" if _is_about_tls(error) else "it is down"
            raise UpstreamError(
                f"The upstream cannot be reached: {cause}. Start it, or check its address.",
                code="upstream_unreachable",
            ) from error
        except TimeoutError:
            raise self.silence() from None
        except (aiohttp.ClientError, OSError):  # their texts can hold the request's headers
            raise cut_off() from None

    def _parsed(self, data: bytes) -> Json:
        data = self.key.cut_from(data)
        try:
            found = from_json(data)
        except ValueError:
            found = _leniently(data)
        if not isinstance(found, dict):
            raise unreadable()
        if error := found.get("error"):
            code = error.get("code") if isinstance(error, dict) else None
            status = code if isinstance(code, int) and 400 <= code < 600 else 502
            said = self._message(found)
            message = f"The upstream failed: {as_sentence(said)}"
            raise UpstreamError(message, code="upstream_error", status=status, said=said)
        return found

    def _refusal(self, response: aiohttp.ClientResponse, body: bytes) -> UpstreamError:
        found = _leniently(body)
        said = self._message(found)
        message = f"The upstream answered {response.status}: {as_sentence(said)}"
        if response.status in (401, 403):
            message += " Check --upstream-key."
        code = "upstream_error"
        if isinstance(found, dict) and re.search("context_length|exceed_context", str(found)):
            code = "context_length_exceeded"  # clients shorten their history when they see this
        retry_after = self.headers_of(response).get("Retry-After")
        return UpstreamError(
            message, code=code, status=response.status, retry_after=retry_after, said=said
        )

    def _message(self, found: object) -> str:
        match found:
            case {"error": {"message": str(text)}} | {"error": str(text)} | {"message": str(text)}:
                pass
            case {"detail": detail}:
                text = str(detail)
            case _:
                text = "it gave no reason"
        said = text[:_LONGEST_MESSAGE].encode(errors="replace")
        return self.key.cut_from_error(said).decode(errors="replace")

    @staticmethod
    def _check_size(size: int, most: int) -> None:
        if size > most:
            message = f"The upstream sent more than {most >> 20} MiB in one piece."
            raise UpstreamError(f"{message} Check its address.", code="upstream_unreadable")


def cut_off() -> UpstreamError:
    message = "The upstream broke off before the reply's end. Try again; its log may say why."
    return UpstreamError(message, code="upstream_cut_off")


def unreadable() -> UpstreamError:
    message = "The upstream's response is not in OpenAI's format. Check its address."
    return UpstreamError(message, code="upstream_unreadable")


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


def _api_of(url: object) -> str:
    """The message does not quote the address, since it may hold a password."""
    with suppress(ValueError):
        parts = urlsplit(url if isinstance(url, str) else "")
        is_plain = not (parts.username or parts.password or parts.query)
        if is_plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/') or '/v1'}"
    raise RequestError(
        "Give the upstream as an address such as http://127.0.0.1:11434, with no user or query "
        "in it. A key goes in --upstream-key."
    )


def _is_about_tls(error: aiohttp.ClientConnectorError) -> bool:
    return isinstance(error, aiohttp.ClientConnectorCertificateError)


def _encoded(body: Json) -> bytes:
    try:
        return json.dumps(body, allow_nan=False).encode()
    except (TypeError, ValueError) as error:
        raise RequestError(f"A field cannot be sent as JSON: {error}. Change it.") from None


def _leniently(data: bytes) -> object:
    """Takes bytes that are not UTF-8 and halves of surrogate pairs. None is for what is no JSON."""
    try:
        return json.loads(data.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None
