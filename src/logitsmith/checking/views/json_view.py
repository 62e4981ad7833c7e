"""Reads a growing JSON text once, so that rules can judge its values and spare its syntax.

Judged are strings as they decode, numbers, keys that the model invents, and whitespace. Syntax is
the punctuation and the schema's own keys: the client wrote those. `true`, `false` and `null` are
values as a whole, but their letters are syntax, since there is no other way to spell them. The text
must be a prefix of valid JSON, which the grammar sees to.
"""

import json
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from logitsmith.checking.match import Match
from logitsmith.checking.views.json_values import Container
from logitsmith.checking.views.view import Decoded, Quoting
from logitsmith.formats.sections import JsonSpec

_UNIT = r"\\u[0-9a-fA-F]{4}"
_HIGH = r"\\u[dD][89abAB][0-9a-fA-F]{2}"
# Plain text, a whole escape, or the closing quote. Half of a surrogate pair waits for the other.
_IN_STRING = re.compile(rf'[^"\\]+|{_HIGH}{_UNIT}|(?!{_HIGH}(?:\\\w{{,4}})?\Z){_UNIT}|\\[^u]|"')
_VALUE = re.compile(rb"\x01|true|false|null")  # in `JsonView._judged`


class JsonCursor(NamedTuple):
    """Where the reader of a JSON text stands."""

    container: Container
    at: int = 0  # an unfinished escape is not read yet
    strings: int = 0  # how many have begun
    start: int | None = None  # of the string, number or literal that is open
    in_string: bool = False
    key: str | None = None  # the open key, while it could still be one of the schema's


@dataclass(slots=True)
class _String:
    """A string as it decodes. `Decoded` describes the fields."""

    starts: list[int]
    is_free: bool
    text: str = ""
    escaped: list[int] = field(default_factory=list)


class JsonView:
    """A `View`, which describes its methods."""

    def __init__(self, spec: JsonSpec) -> None:
        self.cursor = JsonCursor(Container.around(spec.shape))
        self._keys = spec.keys
        self._fixed = spec.keys_of_fixed_strings
        self._strings: list[_String] = []
        # For each character that has been read: 1 if it is judged, else 0, or a literal's letter.
        self._judged = bytearray()
        self._refused: list[Match] = []

    def read(self, text: str) -> list[Match]:
        self._refused = []
        while self.cursor.at < len(text):
            at = self.cursor.at
            if not self.cursor.in_string:
                self._read_outside(text, at)
                continue
            part = _IN_STRING.match(text, at)
            if not part:
                break
            if part[0] == '"':
                self._close_string(text, at)
            else:
                self._extend_string(part[0])
        return self._refused

    def rollback(self, cursor: JsonCursor) -> None:
        self.cursor = cursor
        del self._strings[cursor.strings :]
        del self._judged[cursor.at :]
        if cursor.in_string:
            string = self._strings[-1]
            count = bisect_right(string.starts, cursor.at) - 1
            del string.starts[count + 1 :]
            del string.escaped[bisect_left(string.escaped, count) :]
            string.text = string.text[:count]
            if cursor.key is not None:
                self._flag_key(is_invented=False)

    def hold(self) -> int:
        cursor = self.cursor
        start = cursor.at if cursor.start is None else cursor.start
        return min(cursor.container.hold(start, cursor.at), self.undecided())

    def undecided(self) -> int:
        cursor = self.cursor
        return cursor.at if cursor.key is None or cursor.start is None else cursor.start

    def spares(self, match: Match) -> bool:
        r"""It does if a match holds no value, or begins with the "n" of `\n`.

        Only a regex may begin inside an escape, since it also sees the raw JSON.
        """
        if not match.entry.is_pattern and self._is_inside_escape(match.start):
            return True
        is_unread = match.end > self.cursor.at and self.cursor.key is None
        return not is_unread and not _VALUE.search(self._judged, match.start, match.end)

    def decoded(self, start: int, end: int) -> Iterator[Decoded]:
        for string in self._strings[max(self._last_string_by(start), 0) :]:
            starts = string.starts
            is_unclosed = self.cursor.in_string and string is self._strings[-1]
            is_open = is_unclosed or starts[-1] >= end
            if starts[0] <= end and (is_open or starts[-1] >= start):
                length = bisect_right(starts, end) - 1
                yield Decoded(string.text[:length], starts, string.escaped, is_open, string.is_free)

    def quoting_at(self, place: int) -> Quoting | None:
        string = self._string_around(place)
        return Quoting(string.starts[0], escaped) if string else None

    def _last_string_by(self, at: int) -> int:
        """Returns the index of the last string that has begun by a place, or -1."""
        return bisect_right(self._strings, at, key=lambda string: string.starts[0]) - 1

    def _string_around(self, at: int) -> _String | None:
        index = self._last_string_by(at)
        if index >= 0 and at < self._strings[index].starts[-1]:
            return self._strings[index]
        return None

    def _is_inside_escape(self, at: int) -> bool:
        """Whether a place is in an escape, after its backslash."""
        if at > self.cursor.at:  # only an unfinished escape is left unread
            return True
        string = self._string_around(at)
        return string is not None and string.starts[bisect_left(string.starts, at)] != at

    def _read_outside(self, text: str, at: int) -> None:
        character = text[at]
        container = self.cursor.container
        start = self.cursor.start
        if start is not None and character in ",]} \t\r\n":  # which ends a number or a literal
            container = container.after(text, start, at, self._refused)
            start = None
        if character in "[]{},":
            container = container.after(text, at, at + 1, self._refused)
        elif start is None and character not in ": \t\r\n":
            start = at
        in_string = character == '"'
        if in_string:
            is_free = container.step is not None and container.key not in self._fixed
            self._strings.append(_String([at + 1], is_free))
        key = "" if in_string and container.step is None and self._keys else None
        self.cursor = JsonCursor(container, at + 1, len(self._strings), start, in_string, key)
        is_literal = start is not None and text[start].isalpha() and character.isascii()
        self._judged.append(ord(character) if is_literal else character not in '[]{}:,"')

    def _extend_string(self, raw: str) -> None:
        string = self._strings[-1]
        at = self.cursor.at
        key = self.cursor.key
        if raw[0] == "\\":
            decoded = json.loads(f'"{raw}"')
            string.escaped += range(len(string.text), len(string.text) + len(decoded))
            string.text += decoded
            string.starts += [at + len(raw)] * len(decoded)
        else:
            string.text += raw
            string.starts += range(at + 1, at + len(raw) + 1)
        self._judged += bytes([key is None]) * len(raw)
        if key is not None:
            key = string.text
            if not keys_from(self._keys, key):
                self._flag_key(is_invented=True)
                key = None
        self.cursor = self.cursor._replace(at=at + len(raw), key=key)

    def _close_string(self, text: str, at: int) -> None:
        key = self.cursor.key
        if key is not None and keys_from(self._keys, key)[0] != key:
            self._flag_key(is_invented=True)
        self._judged.append(False)
        start = self._strings[-1].starts[0] - 1
        container = self.cursor.container.after(text, start, at + 1, self._refused)
        self.cursor = JsonCursor(container, at + 1, self.cursor.strings)

    def _flag_key(self, *, is_invented: bool) -> None:
        start = self._strings[-1].starts[0]
        self._judged[start:] = bytes([is_invented]) * (len(self._judged) - start)


def keys_from(keys: Sequence[str], prefix: str) -> Sequence[str]:
    """Returns those of the sorted keys that begin with a prefix."""
    return keys[bisect_left(keys, prefix) : bisect_left(keys, prefix + "\U0010ffff")]


def escaped(text: str) -> str:
    """Returns a text as it is written inside a JSON string."""
    return json.dumps(text, ensure_ascii=False)[1:-1]
