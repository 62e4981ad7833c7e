"""Reads the JSON in a response that has passed through unchanged, for the record of it.

The response is whole or a stream, which may break off anywhere. What is unreadable is skipped.
"""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from logitsmith.server.reader import Json

_EVENT_END = re.compile(rb"\r\n\r\n|\n\n|\r\r")


def documents_in(response: bytes) -> Iterator[Json]:
    """Yields the whole response, or else the data of each of its server-sent events."""
    if response.lstrip().startswith(b"{"):
        return parsed([response])
    return parsed(map(_data_of, _EVENT_END.split(response)))


def parsed(texts: Iterable[bytes]) -> Iterator[Json]:
    for text in texts:
        with suppress(ValueError, RecursionError):  # as for [DONE], or a stream that was left
            yield from objects_in([json.loads(text)])


def objects_in(listing: Any) -> Iterator[Json]:
    if isinstance(listing, list):
        yield from (item for item in listing if isinstance(item, dict))


def as_object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def _data_of(event: bytes) -> bytes:
    lines = event.splitlines()
    return b"\n".join(line.removeprefix(b"data:") for line in lines if line.startswith(b"data:"))
