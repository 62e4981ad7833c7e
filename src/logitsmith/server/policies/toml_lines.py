"""Finds the line of a value in a TOML text, which `tomllib` does not tell."""

import re
import tomllib
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

# A line that may begin a table or an assignment. In a string of several lines it does neither.
_STATEMENT = re.compile(r"""(?m)^[ \t]*(?:\[|[\w-]|(?:"[^"\n]*"|'[^'\n]*')[ \t]*[=.])""")


def line_of(text: str, keys: Sequence[str], item: object = None) -> int:
    r"""Returns the line that gives the `keys` their value, or else the one with that list's `item`.

    The text must be valid. Its beginnings are parsed, in search of the first that has the keys.

    >>> line_of('a = 1\n[b]\nc = [\n"x",\n"y"]', ["b", "c"])
    3
    >>> line_of('a = 1\n[b]\nc = [\n"x",\n"y"]', ["b", "c"], "y")
    5
    """
    starts = [found.start() for found in _STATEMENT.finditer(text)] or [0]
    ends = [*starts[1:], len(text)]

    def is_given_by(statement: int) -> bool:
        for end in ends[statement:]:
            with suppress(tomllib.TOMLDecodeError):
                return _has(tomllib.loads(text[:end]), keys)
        return True

    statement = min(bisect_left(range(len(starts)), True, key=is_given_by), len(starts) - 1)
    place = starts[statement]
    if isinstance(item, str):
        quoted = re.compile(f"[\"']{re.escape(item)}[\"']")
        if found := quoted.search(text, place, ends[statement]):
            place = found.start()
    return text.count("\n", 0, place) + 1


def _has(value: Any, keys: Sequence[str]) -> bool:
    for key in keys:
        if not (isinstance(value, dict) and key in value):
            return False
        value = value[key]
    return True
