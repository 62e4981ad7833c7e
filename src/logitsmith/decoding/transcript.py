"""A reply as written so far, with enough kept at each token to go back to it."""

from bisect import bisect_right
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from logitsmith import utf8
from logitsmith.arrays import Ids, Logits
from logitsmith.decoding.reply import Logprob
from logitsmith.decoding.trace import Step, Undone
from logitsmith.matching.match import Entry
from logitsmith.matching.phrases import Phrases
from logitsmith.vocab.table import TokenTable


class Guard(NamedTuple):
    """Between two places, token edges count as word edges for one entry."""

    entry: Entry
    phrases: Phrases
    first: int
    last: int


@dataclass(slots=True)
class Place:
    """The state in which one token is drawn. Place n comes after n tokens."""

    chars: int  # whole characters so far
    pending: bytes  # of an unfinished character
    mu: float
    guards: tuple[Guard, ...] = ()
    scan_from: int = 0  # where a match could still begin
    stop_from: int = 0  # where a stop string could still begin
    clean: bool = True  # the text would break no ban if it ended here
    narrow: bool = False  # the grammar leaves few tokens here
    logits: Logits | None = None  # the model's, kept while a rewind could return here
    forbidden: tuple[int, ...] = ()
    chance: float | None = None  # the one draw that soft matches beginning here are kept by
    wins: dict[tuple[int, float], bool] = field(default_factory=dict)  # its stand-in when greedy
    logprob: Logprob | None = None  # of the token drawn here
    step: Step | None = None  # when tracing

    @property
    def begun(self) -> int:
        return self.chars + bool(self.pending)


class Draft:
    def __init__(self, prompt: list[int], vocabulary: TokenTable, mu: float) -> None:
        self.tokens: list[int] = []
        self.text = ""
        self.places = [Place(0, b"", mu)]
        self.floor = 0  # no rewind goes below this place, whose text is always clean
        self.prompt_length = len(prompt)
        self._vocabulary = vocabulary
        self._sequence = np.array([*prompt, 0], np.intp)

    @property
    def here(self) -> Place:
        return self.places[-1]

    def sequence(self, place: int) -> Ids:
        """The prompt and the tokens before a place."""
        return self._sequence[: self.prompt_length + place]

    def push(self, token: int, mu: float) -> None:
        before, end = self.here, self.prompt_length + len(self.tokens)
        if end == len(self._sequence):
            self._sequence = np.concatenate([self._sequence, self._sequence])
        self._sequence[end] = token
        self.tokens.append(token)
        piece = b"" if token in self._vocabulary.end_ids else self._vocabulary.pieces[token]
        whole, pending = utf8.split(before.pending + piece)
        self.text += whole
        guards = before.guards and tuple(g for g in before.guards if len(self.tokens) <= g.last + 1)
        self.places.append(Place(len(self.text), pending, mu, guards))

    def back_to(self, place: int) -> None:
        del self.tokens[place:], self.places[place + 1 :]
        self.text = self.text[: self.here.chars]

    def note_rewind(self, place: int, cause: Entry | None) -> None:
        """For the trace, before going back. Earlier rewinds in the lost text move there too."""
        first, *later = (lost.step or Step() for lost in self.places[place:])
        first.undone += [undone for step in later for undone in step.undone]
        unfinished = self.here.pending.decode(errors="backslashreplace")
        first.undone.append(Undone(self.text[self.places[place].chars :] + unfinished, cause))

    def trace(self, start: int, end: int) -> tuple[Step, ...]:
        places = self.places[start : end + 1]
        for place, following in pairwise(places):
            if place.step:
                place.step.text = self.text[place.chars : following.chars]
        return tuple(place.step for place in places[: end - start] if place.step)

    def place_of(self, character: int) -> int:
        """The place of the token in which this character began, or will begin."""
        return bisect_right(self.places, character, key=lambda place: place.begun) - 1

    def last_clean(self, place: int) -> int:
        while place > self.floor and not self.places[place].clean:
            place -= 1
        return max(place, self.floor)

    def raise_floor(self, place: int) -> None:
        """As far towards `place` as the text is clean."""
        floor = self.last_clean(place)
        for settled in self.places[self.floor : floor]:
            settled.logits = None
        self.floor = floor
