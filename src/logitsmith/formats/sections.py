"""Cuts a growing reply into sections: a thought, an answer, the values in a tool call.

Markers such as `</think>` lie between the sections. They are structure: no rule judges them, and
they are not returned. A reply's format is a graph of `State`s, and `read` walks through it.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol

import regex

from logitsmith.api.parts import Part

_JSON_NESTING = re.compile(r'\\.|[][{}"]|\\\Z', re.DOTALL)


class Thought(NamedTuple):
    """The markers round a thought. The line breaks beside them are usual, but not required.

    Attributes:
        answers: In a family that marks its answers too, the ways to begin one. After the first
            come those for a remark before a call.
        ends: What ends such an answer when calls follow.
        again: What stands between a thought or an answer and whatever comes next.
    """

    opens: str
    closes: str
    answers: tuple[str, ...] = ()
    ends: str = ""
    again: str = ""


class Shape(Protocol):
    """What a schema demands of one value beyond what its grammar enforces."""

    is_unique: bool  # its items, or its keys, must all differ
    checks_text: bool  # `accepts` can be false

    def child(self, step: str | int | None) -> "Shape":
        """Returns the shape of the value under a key or at an index; for None, that of the keys."""

    def accepts(self, text: str) -> bool:
        """Whether the value may be this string."""


class JsonSpec(NamedTuple):
    """What is known of a section that is JSON."""

    keys: Sequence[str] = ()  # the schema's own, sorted
    shape: Shape | None = None
    keys_of_fixed_strings: frozenset[str] = frozenset()  # as under `enum`; they are no prose


class Place(NamedTuple):
    """Where the reader stands. It is a value, so a rewind only has to return to an earlier one."""

    state: "State"
    start: int = 0  # of the open section
    hold: int = 0  # up to here the text is surely that section's; the rest may be a marker
    number: int = 0  # how many sections have ended
    calls_start: int = 0  # where the first tool call began
    depth: int = 0  # of brackets, in a `JsonValue`
    in_string: bool = False

    @property
    def origin(self) -> int:
        """Where the text begins that one grammar covers: all the calls, or else the section."""
        return self.calls_start if self.state.in_call else self.start


class Section(NamedTuple):
    """`text[start:end]`, which was written in a state, and the marker that ended it."""

    state: "State"
    start: int
    end: int
    marker: str = ""


class Exit(NamedTuple):
    """A section ends at `at`, and after the marker the next one begins."""

    at: int
    marker: str
    then: "State"


@dataclass(eq=False, kw_only=True)
class State:
    """A kind of section, which goes on until a marker.

    Attributes:
        part: Of the reply, which its text belongs to. With None, only structure can come here.
        exits: The markers that end it, each with the state that follows.
        first: Markers that count only at its very start.
        skips: Characters that are dropped from its start.
        json: Set if its text is JSON.
        in_call: Whether it lies in a tool call.
        may_end: Whether the reply can end here, though the state has no part.
        keeps_marker: Whether the marker that leads here is its own first text.
        writes: In a call, turns its text and its marker into a piece of the arguments' JSON.
        finishes: At a call's end, turns those pieces into the tool's name and its arguments.
    """

    part: Part | None = None
    exits: dict[str, "State"] = field(default_factory=dict)
    first: dict[str, "State"] = field(default_factory=dict)
    skips: str = ""
    json: JsonSpec | None = None
    in_call: bool = False
    may_end: bool = False
    keeps_marker: bool = False
    writes: Callable[[str, str], str] | None = None
    finishes: Callable[[list[str]], tuple[str, str]] | None = None

    def step(self, place: Place, text: str) -> Place | Exit:
        """Reads on from a place in this state, to the section's end or else the text's."""
        start = place.start
        hold = place.hold
        while start == hold < len(text) and text[start] in self.skips:
            start += 1
            hold += 1
        if self.exits or (self.first and start == hold):
            for at in range(hold, len(text)):
                if text[at] not in self._initials:
                    continue
                markers = self.first | self.exits if at == start else self.exits
                for marker, following in markers.items():
                    if text.startswith(marker, at):
                        return Exit(at, marker, following)
                # The text may end in the beginning of a marker, which is then held.
                if any(marker.startswith(text[at : at + len(marker)]) for marker in markers):
                    return Place(self, start, at, place.number, place.calls_start)
        return Place(self, start, len(text), place.number, place.calls_start)

    @cached_property
    def _initials(self) -> set[str]:
        return {marker[0] for marker in (*self.first, *self.exits)}


@dataclass(eq=False, kw_only=True)
class Frame(State):
    """What a tool call has around its values. A grammar sees to it that the pattern will match."""

    pattern: "regex.Pattern[str]"
    then: Callable[["regex.Match[str]"], State]
    in_call: bool = True

    def step(self, place: Place, text: str) -> Place | Exit:
        if found := self.pattern.match(text, place.start):
            return Exit(found.end(), "", self.then(found))
        return place._replace(hold=len(text))


@dataclass(eq=False, kw_only=True)
class JsonValue(State):
    """An object or an array in a tool call. It ends with its last bracket."""

    then: State
    part: Part | None = "tools"
    in_call: bool = True
    keeps_marker: bool = True

    def step(self, place: Place, text: str) -> Place | Exit:
        depth = place.depth
        in_string = place.in_string
        hold = len(text)
        for found in _JSON_NESTING.finditer(text, place.hold):
            if found[0] == "\\":  # what it escapes is still to come
                hold -= 1
            elif found[0] == '"':
                in_string = not in_string
            elif not in_string:
                depth += 1 if found[0] in "[{" else -1
                if not depth:
                    return Exit(found.end(), "", self.then)
        return place._replace(hold=hold, depth=depth, in_string=in_string)


def read(place: Place, text: str) -> tuple[Place, list[Section]]:
    """Reads what is new in a text. Returns the place at its end, and the sections that ended.

    >>> answer = State(part="answer", skips="\\n")
    >>> thought = State(part="reasoning", exits={"</think>": answer})
    >>> read(Place(thought), "Hm.</th")[0].hold
    3
    >>> place, (ended,) = read(Place(thought), "Hm.</think>\\nYes")
    >>> (ended.start, ended.end), place.state.part, place.start
    ((0, 3), 'answer', 12)
    """
    ended: list[Section] = []
    while True:
        state = place.state
        found = state.step(place, text)
        if not isinstance(found, Exit):
            return found, ended
        start = place.start
        while start < found.at and text[start] in state.skips:
            start += 1
        marker = "" if found.then.keeps_marker else found.marker
        ended.append(Section(state, start, found.at, marker))
        after_marker = found.at + len(marker)
        place = Place(
            found.then,
            start=after_marker,
            hold=after_marker,
            number=place.number + 1,
            calls_start=place.calls_start if state.in_call else found.at,
        )
