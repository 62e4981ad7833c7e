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

from logitsmith.checking.match import Entry, Match, Scan
from logitsmith.checking.matcher import Matcher
from logitsmith.checking.views.json_values import Container
from logitsmith.formats.sections import Shape

_UNIT = r"\\u[0-9a-fA-F]{4}"
_HIGH = r"\\u[dD][89abAB][0-9a-fA-F]{2}"
# Plain text, a whole escape, or the closing quote. Half of a surrogate pair waits for the other.
_IN_STRING = re.compile(rf'[^"\\]+|{_HIGH}{_UNIT}|(?!{_HIGH}(?:\\\w{{,4}})?\Z){_UNIT}|\\[^u]|"')
_VALUE = re.compile(rb"\x01|true|false|null")  # in `JsonText._judged`


class Cursor(NamedTuple):
    """Where the reader stands. It is a value, so a rewind only has to return to an earlier one."""

    container: Container
    at: int = 0  # an unfinished escape is not read yet
    strings: int = 0  # how many have begun
    start: int | None = None  # of the string, number or literal that is open
    in_string: bool = False
    key: str | None = None  # the open key, while it could still be one of the schema's


@dataclass(slots=True)
class _String:
    """A string as it decodes."""

    starts: list[int]  # where each character was written, and then where the last one ends
    text: str = ""
    escaped: list[int] = field(default_factory=list)  # the characters that were escapes


class JsonText:
    """One reply's JSON. `read` goes on from `cursor`, and `rollback` returns to an earlier one."""

    def __init__(self, keys: Sequence[str] = (), shape: Shape | None = None) -> None:
        """`keys` are the schema's own, sorted. `shape` is what its grammar does not enforce."""
        self.cursor = Cursor(Container.around(shape))
        self._keys = keys
        self._strings: list[_String] = []
        # For each character that has been read: 1 if it is judged, else 0, or a literal's letter.
        self._judged = bytearray()
        self._refused: list[Match] = []

    def read(self, text: str) -> list[Match]:
        """Reads what is new in the text, and returns the values there that the shape refuses."""
        self._refused = []
        while (at := self.cursor.at) < len(text):
            if not self.cursor.in_string:
                self._read_outside(text, at)
            elif not (part := _IN_STRING.match(text, at)):
                break
            elif part[0] == '"':
                self._close_string(text, at)
            else:
                self._extend_string(part[0])
        return self._refused

    def rollback(self, cursor: Cursor) -> None:
        self.cursor = cursor
        del self._strings[cursor.strings :], self._judged[cursor.at :]
        if cursor.in_string:
            string = self._strings[-1]
            count = bisect_right(string.starts, cursor.at) - 1
            del string.starts[count + 1 :], string.escaped[bisect_left(string.escaped, count) :]
            string.text = string.text[:count]
            if cursor.key is not None:
                self._flag_key(False)

    def hold(self) -> int:
        """Returns where the text begins that could still turn out to be judged, or refused."""
        cursor = self.cursor
        start = cursor.at if cursor.start is None else cursor.start
        return min(cursor.container.hold(start, cursor.at), self.undecided())

    def undecided(self) -> int:
        """Returns where the text begins that is not yet known to be a value or syntax."""
        cursor = self.cursor
        return cursor.at if cursor.key is None or cursor.start is None else cursor.start

    def string_around(self, at: int) -> int | None:
        """Returns where the text of the string begins that has a character, if one does."""
        starts = self._strings[index].starts if (index := self._last_string_by(at)) >= 0 else [0]
        return starts[0] if at < starts[-1] else None

    def is_syntax(self, match: Match) -> bool:
        r"""Whether a match is spared: it holds no value, or it begins with the "n" of `\n`.

        Only a regex may begin inside an escape, since it also sees the raw JSON.
        """
        if match.entry.selector != "regex" and self._is_inside_escape(match.start):
            return True
        is_unread = match.end > self.cursor.at and self.cursor.key is None
        return not is_unread and not _VALUE.search(self._judged, match.start, match.end)

    def scans(self, matcher: Matcher, start: int, end: int) -> Iterator[Scan]:
        """Scans the decoded strings from `start` to `end`, and reports by place in the raw text."""
        for string in self._strings[max(0, self._last_string_by(start)) :]:
            starts = string.starts
            is_open = starts[-1] >= end or (self.cursor.in_string and string is self._strings[-1])
            is_news = starts[-1] >= start and (string.escaped or matcher.patterns)
            if starts[0] > end or not (is_open or is_news):  # the raw text has shown all of it
                continue
            length = bisect_right(starts, end) - 1
            skipped = min(bisect_left(starts, start), length)
            hold, found = matcher.scan(string.text[:length], skipped)
            matches = [
                Match(starts[a], starts[b], e, sure or not is_open) for a, b, e, sure in found
            ]
            for at in string.escaped[bisect_left(string.escaped, skipped) :]:
                effect = matcher.characters.effect_on(character := string.text[at])
                # The escape of a quote shows that character, so its token has had the bias.
                if at < length and effect and (effect.is_ban or character not in '"\\/'):
                    entry = Entry(character, "chars", True, effect)
                    matches.append(Match(starts[at], starts[at + 1], entry, certain=True))
            yield Scan(starts[hold] if is_open else end, matches)

    def unfinished(self, matcher: Matcher, start: int, end: int) -> list[Match]:
        """Returns the beginnings of matches in the decoded string that is open at `end`, if any."""
        if (index := self._last_string_by(end)) < 0:
            return []
        string = self._strings[index]
        starts = string.starts
        is_open = starts[-1] >= end or (self.cursor.in_string and string is self._strings[-1])
        if not is_open:
            return []
        length = bisect_right(starts, end) - 1
        begun = matcher.unfinished(string.text[:length], min(bisect_left(starts, start), length))
        return [match._replace(start=starts[match.start], end=end) for match in begun]

    def _last_string_by(self, at: int) -> int:
        """Returns the index of the last string that has begun by a place, or -1."""
        return bisect_right(self._strings, at, key=lambda string: string.starts[0]) - 1

    def _is_inside_escape(self, at: int) -> bool:
        """Whether a place is in an escape, after its backslash."""
        if at > self.cursor.at:  # only an unfinished escape is left unread
            return True
        starts = self._strings[index].starts if (index := self._last_string_by(at)) >= 0 else [0]
        return at < starts[-1] and starts[bisect_left(starts, at)] != at

    def _read_outside(self, text: str, at: int) -> None:
        character, (container, _, strings, start, *_) = text[at], self.cursor
        if start is not None and character in ",]} \t\r\n":  # which ends a number or a literal
            container, start = container.after(text, start, at, self._refused), None
        if character in "[]{},":
            container = container.after(text, at, at + 1, self._refused)
        elif start is None and character not in ": \t\r\n":
            start = at
        if in_string := character == '"':
            self._strings.append(_String([at + 1]))
        key = "" if in_string and container.step is None and self._keys else None
        self.cursor = Cursor(container, at + 1, strings + in_string, start, in_string, key)
        is_literal = start is not None and text[start].isalpha() and character.isascii()
        self._judged.append(ord(character) if is_literal else character not in '[]{}:,"')

    def _extend_string(self, raw: str) -> None:
        string, at, key = self._strings[-1], self.cursor.at, self.cursor.key
        if raw[0] == "\\":
            string.text += (decoded := json.loads(f'"{raw}"'))
            string.escaped += range(len(string.text) - len(decoded), len(string.text))
            string.starts += [at + len(raw)] * len(decoded)
        else:
            string.text += raw
            string.starts += range(at + 1, at + len(raw) + 1)
        self._judged += bytes([key is None]) * len(raw)
        if key is not None and not keys_from(self._keys, key := string.text):
            self._flag_key(True)
            key = None
        self.cursor = self.cursor._replace(at=at + len(raw), key=key)

    def _close_string(self, text: str, at: int) -> None:
        container, _, strings, _, _, key = self.cursor
        if key is not None and keys_from(self._keys, key)[0] != key:
            self._flag_key(True)
        self._judged.append(False)
        start = self._strings[-1].starts[0] - 1
        self.cursor = Cursor(container.after(text, start, at + 1, self._refused), at + 1, strings)

    def _flag_key(self, is_invented: bool) -> None:
        start = self._strings[-1].starts[0]
        self._judged[start:] = bytes([is_invented]) * (len(self._judged) - start)


def keys_from(keys: Sequence[str], prefix: str) -> Sequence[str]:
    """Returns those of the sorted keys that begin with a prefix."""
    return keys[bisect_left(keys, prefix) : bisect_left(keys, prefix + "\U0010ffff")]
