"""Reads a stream of server-sent events, as the HTML standard defines it, or of lines of JSON."""

import re
from typing import NamedTuple

from pydantic_core import from_json

_LINE_END = re.compile(rb"\r\n|\n|\r")
_USUAL_EVENT = re.compile(rb"data: (.*)\n\n")
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


class Event(NamedTuple):
    """One event. Its `name` is empty unless the stream gives one."""

    name: str
    data: bytes


class EventParser:
    """Takes a stream's bytes in pieces of any size.

    It is more lenient than a browser, since servers are: an event need not end with a blank line if
    its data is whole JSON, and the stream's last line needs no end.

    >>> parser = EventParser()
    >>> parser.feed(b": hello\\r\\nevent: error\\r\\ndata: no\\r\\ndata: luck\\r\\n\\r\\ndata: 1")
    [Event(name='error', data=b'no\\nluck')]
    >>> parser.close()
    [Event(name='', data=b'1')]
    """

    def __init__(self) -> None:
        self._line = bytearray()  # the one that is unfinished
        self._follows_return = False
        self._name = ""
        self._data: list[bytes] = []
        self._data_bytes = 0
        self._events: list[Event] = []

    @property
    def pending_bytes(self) -> int:
        """The size of the event that is unfinished."""
        return self._data_bytes + len(self._line)

    def feed(self, data: bytes) -> list[Event]:
        """Returns the events that some more bytes complete."""
        is_between_events = not (self._line or self._data or self._name or self._follows_return)
        if is_between_events and b"\r" not in data and (usual := _USUAL_EVENT.fullmatch(data)):
            return [Event("", usual[1])]
        if self._follows_return:
            data = data.removeprefix(b"\n")
        self._follows_return = data.endswith(b"\r")
        *ended, rest = _LINE_END.split(data) if b"\r" in data else data.split(b"\n")
        for line in ended:
            self._read_line(bytes(self._line) + line)
            self._line.clear()
        self._line += rest
        if ended and not self._line:
            self._dispatch_if_whole()
        return self._taken()

    def close(self) -> list[Event]:
        """Returns the event that the stream ends in, if there is one."""
        self._read_line(bytes(self._line))
        self._dispatch()
        return self._taken()

    def _read_line(self, line: bytes) -> None:
        line = line.removeprefix(_BYTE_ORDER_MARK)
        field, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if not line:
            self._dispatch()
        elif line.startswith(b"{"):
            self._events.append(Event("", line))
        elif field == b"data":
            self._dispatch_if_whole()
            self._data.append(value)
            self._data_bytes += len(value) + 1
        elif field == b"event":
            if self._name:
                self._dispatch_if_whole()
            self._name = value.decode(errors="replace").strip()
        elif field == b"error":  # as older builds of llama-server report one
            self._events.append(Event("error", value))

    def _dispatch_if_whole(self) -> None:
        if len(self._data) == 1 and is_json(self._data[0]):
            self._dispatch()

    def _dispatch(self) -> None:
        if self._data:
            self._events.append(Event(self._name, b"\n".join(self._data)))
        self._name = ""
        self._data = []
        self._data_bytes = 0

    def _taken(self) -> list[Event]:
        events = self._events
        self._events = []
        return events


def is_json(data: bytes | str) -> bool:
    try:
        from_json(data)
    except (TypeError, ValueError):
        return False
    return True
