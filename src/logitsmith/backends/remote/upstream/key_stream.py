"""Cuts the upstream's key from a stream in which the model writes it token by token.

No event then has the whole key. So the strings that stand at the same path in successive events are
read as one text, whatever the format.
"""

import json
from collections import deque
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic_core import from_json

CUT = "[key]"
_LEAST_HELD = 4  # characters; most keys begin alike, and ordinary text should not wait
_PATIENCE = 256  # lines, after which a text that has not grown is taken to be over
_TOKEN_LISTS = ("logprobs", "completion_probabilities")  # they would spell the key again

_Path = tuple[Hashable, ...]


@dataclass(slots=True)
class _Line:
    """A line of a stream, and the JSON object in it if it has one."""

    number: int
    written: bytes
    event: Any
    is_changed: bool = False

    def encoded(self) -> bytes:
        if not self.is_changed:
            return self.written
        before = self.written[: self.written.index(b"{")]
        after = self.written[self.written.rindex(b"}") + 1 :]
        return before + json.dumps(_without_token_lists(self.event)).encode() + after


class _Fragment(NamedTuple):
    """The last `length` characters of the string `holder[name]`, which may be part of the key."""

    line: _Line
    holder: Any
    name: str | int
    length: int

    @property
    def text(self) -> str:
        return str(self.holder[self.name][-self.length :])

    def remove(self) -> None:
        self.holder[self.name] = self.holder[self.name][: -self.length]
        self.line.is_changed = True


class KeyStream:
    r"""Passes one stream's lines on unchanged, but holds those that may be spelling the key.

    >>> stream = KeyStream("sk-4f9Qx27")
    >>> stream.cut([b'data: {"text": "It is sk-4f"}\n'])
    []
    >>> stream.cut([b'data: {"text": "9Qx27."}\n'])
    [b'data: {"text": "It is "}\n', b'data: {"text": "[key]."}\n']
    """

    def __init__(self, key: str) -> None:
        self._key = key
        self._count = 0
        self._held: deque[_Line] = deque()
        self._begun: dict[_Path, list[_Fragment]] = {}  # the texts that end with the key's start

    def cut(self, lines: list[bytes]) -> list[bytes]:
        """Takes the next lines, and returns those that are safe to send."""
        for written in lines:
            line = _Line(self._count, written, _event_in(written))
            self._count += 1
            self._held.append(line)
            for path, holder, name in _strings_in(line.event, ()):
                self._read(path, _Fragment(line, holder, name, len(holder[name])))
        return self._release(self._first_held())

    def finish(self) -> list[bytes]:
        """Returns the lines that are still held when the stream ends."""
        return self._release(self._count)

    def _read(self, path: _Path, new: _Fragment) -> None:
        fragments = self._begun.pop(path, [])
        text = "".join(fragment.text for fragment in fragments) + new.text
        if self._key in text:
            for fragment in fragments:
                fragment.remove()
            text = text.replace(self._key, CUT)
            new.holder[new.name] = text
            new.line.is_changed = True
            fragments = []
        length = self._length_begun(text)
        if length:
            self._begun[path] = _last_of([*fragments, new], length)

    def _length_begun(self, text: str) -> int:
        """Returns how many of the key's first characters the text ends with."""
        start = text.find(self._key[0], max(len(text) - len(self._key), 0))
        while start >= 0 and not self._key.startswith(text[start:]):
            start = text.find(self._key[0], start + 1)
        return len(text) - start if start >= 0 else 0

    def _first_held(self) -> int:
        first = self._count
        for path, fragments in list(self._begun.items()):
            if self._count - fragments[-1].line.number > _PATIENCE:
                del self._begun[path]
            elif sum(fragment.length for fragment in fragments) >= _LEAST_HELD:
                first = min(first, fragments[0].line.number)
        return first

    def _release(self, end: int) -> list[bytes]:
        released = []
        while self._held and self._held[0].number < end:
            released.append(self._held.popleft().encoded())
        return released


def _event_in(line: bytes) -> Any:
    payload = line.removeprefix(b"data:").strip()
    try:
        return from_json(payload) if payload.startswith(b"{") else None
    except ValueError:
        return None


def _strings_in(value: Any, path: _Path) -> Iterator[tuple[_Path, Any, str | int]]:
    """Yields each string's path, its object or list, and its name there."""
    if not isinstance(value, dict | list):
        return
    items = value.items() if isinstance(value, dict) else enumerate(value)
    for name, item in items:
        if isinstance(item, str):
            if item:
                yield (*path, name), value, name
        elif name not in _TOKEN_LISTS:
            # Choices and calls take turns at the first place of their list, and have an index.
            index = item.get("index") if isinstance(item, dict) else None
            yield from _strings_in(item, (*path, index if isinstance(index, int) else name))


def _last_of(fragments: list[_Fragment], length: int) -> list[_Fragment]:
    """Returns the fragments that hold the last so many characters."""
    kept: list[_Fragment] = []
    for fragment in reversed(fragments):
        if length > 0:
            kept.insert(0, fragment._replace(length=min(fragment.length, length)))
            length -= fragment.length
    return kept


def _without_token_lists(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_token_lists(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        name: None if name in _TOKEN_LISTS else _without_token_lists(item)
        for name, item in value.items()
    }
