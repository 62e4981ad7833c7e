"""Follows the nesting of a growing JSON text, and refuses values that no grammar can rule out.

A repeat in a set, or a string that fails a lookahead, is reported as a match. So it is rewound
like a banned phrase.
"""

import json
from collections.abc import Hashable
from typing import NamedTuple

from logitsmith.checking.match import Entry, Match
from logitsmith.formats.sections import Shape


class Container(NamedTuple):
    """An open array or object, or the whole document. It is a value: `after` returns a new one."""

    parent: "Container | None"
    shape: Shape | None
    start: int
    step: str | int | None  # the key or index of the present value; None while a key is due
    seen: frozenset[Hashable] = frozenset()
    outer_hold: int | None = None  # the start of an enclosing value that may turn out a repeat

    @staticmethod
    def around(shape: Shape | None) -> "Container":
        """Returns the container that stands for the whole document."""
        return Container(None, shape, 0, "")

    @property
    def key(self) -> str:
        """The nearest key above the present value, or "" if it has none."""
        container = self
        while not isinstance(container.step, str) and container.parent:
            container = container.parent
        return str(container.step)

    def after(self, text: str, start: int, end: int, refused: list[Match]) -> "Container":
        """Takes a bracket, a comma or a whole scalar. Appends to `refused` if it is at fault."""
        first = text[start]
        if first in "[{":
            hold = start if self.outer_hold is None and self._may_repeat() else self.outer_hold
            step = 0 if first == "[" else None
            return Container(self, self._child(), start, step, outer_hold=hold)
        if first == ",":
            return self._replace(step=self.step + 1 if isinstance(self.step, int) else None)
        if first in "]}" and self.parent:
            return self.parent._with_value(text, self.start, end, refused)
        return self._with_value(text, start, end, refused)

    def hold(self, start: int, end: int) -> int:
        """Returns where text may yet be refused, or else `end`. A scalar is open at `start`."""
        if self.outer_hold is not None:
            return self.outer_hold
        child = self._child()
        return start if self._may_repeat() or (child and child.checks_text) else end

    def _with_value(self, text: str, start: int, end: int, refused: list[Match]) -> "Container":
        child = self._child()
        seen = self.seen
        cause = None
        is_checked = child and child.checks_text and text[start] == '"'
        if child and is_checked and not child.accepts(json.loads(text[start:end])):
            cause = "a string that the schema's pattern refuses"
        if self.shape and self.shape.is_unique and not isinstance(self.step, str):
            seen |= {comparable(json.loads(text[start:end]))}
            if len(seen) == len(self.seen):
                cause = "a repeat"
        if cause:
            refused.append(Match(start, end, Entry(cause, "schema"), certain=True))
        step = json.loads(text[start:end]) if self.step is None else self.step
        return self._replace(step=step, seen=seen)

    def _child(self) -> Shape | None:
        return self.shape.child(self.step) if self.shape and self.parent else self.shape

    def _may_repeat(self) -> bool:
        return bool(self.seen) and not isinstance(self.step, str)


def comparable(value: object) -> Hashable:
    """In JSON Schema 1 equals 1.0 but not true, and the order of keys does not count."""
    if isinstance(value, dict):
        return frozenset((key, comparable(item)) for key, item in value.items())
    if isinstance(value, list):
        return list, *map(comparable, value)
    return isinstance(value, bool), value
