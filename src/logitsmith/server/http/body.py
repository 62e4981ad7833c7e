"""Reads a request's body as a JSON object, within the limits."""

import asyncio
import json
import re
from typing import Any, NoReturn

import numpy as np
from starlette.requests import Request

from logitsmith.errors import RequestError, quote
from logitsmith.server.http.errors import HttpError
from logitsmith.server.limits import Limits

_SILENCE_SECONDS = 30
_SURROGATE_ESCAPE = re.compile(rb"\\u[dD][89a-fA-F]")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))


async def read_body(request: Request, limits: Limits) -> bytes:
    """Receives the body, unless it is too large or stops arriving."""
    chunks = []
    size = 0
    # Many clients read no answer until they have sent it all, so a little more is read and dropped.
    # A client that sends `Expect` waits for the answer first.
    most_read = limits.body_bytes if "expect" in request.headers else 2 * limits.body_bytes
    if int(request.headers.get("content-length", 0)) > most_read:
        raise _too_large(limits)
    try:
        async with asyncio.timeout(_SILENCE_SECONDS) as deadline:
            async for chunk in request.stream():
                deadline.reschedule(asyncio.get_running_loop().time() + _SILENCE_SECONDS)
                size += len(chunk)
                if size <= limits.body_bytes:
                    chunks.append(chunk)
                elif size > most_read:
                    break
    except TimeoutError:
        raise HttpError(408, "timeout", "The body stopped arriving. Send it again.") from None
    except asyncio.CancelledError:
        raise HttpError(503, "closed", "The server is shutting down. Try again later.") from None
    if size > limits.body_bytes:
        raise _too_large(limits)
    return b"".join(chunks)


def parse_body(body: bytes, limits: Limits) -> dict[str, Any]:
    """Returns the body's fields. What would be slow to parse is refused first."""
    containers = body.count(b"[") + body.count(b"{")
    limits.check("entries", containers, None, "brackets")  # parsing them would hold the GIL
    if containers > limits.json_depth:
        limits.check("json_depth", _depth(body), None, "levels of nesting")
    try:
        fields = json.loads(
            body.decode("utf-8-sig"),
            parse_constant=_not_a_number,
            object_pairs_hook=_without_repeated_keys,
        )
        if _SURROGATE_ESCAPE.search(body):
            json.dumps(fields, ensure_ascii=False).encode()  # it raises for half of a pair
    except RequestError:
        raise
    except UnicodeEncodeError:
        raise _invalid("it escapes half of a surrogate pair, which is not a character") from None
    except UnicodeDecodeError:
        raise _invalid("it is not UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise _invalid(f"it does not parse: {str(error).partition(';')[0]}") from None
    if not isinstance(fields, dict):
        raise _invalid("it is not an object")
    return fields


def _too_large(limits: Limits) -> HttpError:
    return HttpError(
        413,
        "body_too_large",
        f"The body is over this server's limit of {limits.body_bytes:,} bytes. "
        "Load big lists with --rule-set, or raise --limit body_bytes.",
    )


def _depth(body: bytes) -> int:
    """Returns how deeply the brackets outside strings are nested, without parsing the JSON."""
    unescaped = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(unescaped.translate(None, _NOT_STRUCTURE), np.uint8)
    is_quote = marks == ord('"')
    is_in_string = np.logical_xor.accumulate(is_quote)
    brackets = marks[~(is_quote | is_in_string)]
    opens = (brackets == ord("[")) | (brackets == ord("{"))
    steps = 2 * opens.view(np.int8) - 1  # 1 for an opening bracket, and -1 for a closing one
    return int(np.cumsum(steps, dtype=np.int32).max(initial=0))


def _without_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Refuses a key with two values. JSON's own rule, that the last one wins, could drop a ban."""
    fields = dict(pairs)
    if len(fields) < len(pairs):
        for key, value in pairs:
            if fields[key] != value:
                raise _invalid(f"it has the key {quote(key)} twice, with different values")
    return fields


def _not_a_number(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a JSON number")


def _invalid(reason: str) -> RequestError:
    return RequestError(f"The body must be a JSON object, but {reason}.", code="invalid_json")
