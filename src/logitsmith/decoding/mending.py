"""Mends an invented link or quotation where it left its sources, instead of taking all of it back.

The model then chooses among the tokens that follow a source. If none of those is known, as behind
an upstream that gives no alternatives, the next word that the sources agree on is written for it.
"""

import re
from typing import Any, NamedTuple

import numpy as np

from logitsmith.checking.checker import Checker
from logitsmith.checking.match import Match
from logitsmith.checking.rewrite import END
from logitsmith.decoding.sequence import TokenSequence
from logitsmith.decoding.source import Rewind, TokenSource
from logitsmith.text.names import shared_start

_NEXT_WORD = re.compile(r"\A\W*\w\S*?(?=\W*(?:\s|\Z))|\A\s*\S+")  # without the marks after it


class Departure(NamedTuple):
    """The first token that followed no source, and the texts that could have come instead."""

    position: int
    ways_on: list[str]


def departure_of(match: Match, checker: Checker, sequence: TokenSequence[Any]) -> Departure | None:
    """Returns None if the match has no sources, or left them too long ago to be taken back."""
    mending = match.mending() if match.mending else None
    if not mending or not mending.ways_on:
        return None
    text = checker.text
    fork = match.start + mending.kept
    written = text[fork:]
    followed = max(len(shared_start([way, written])) for way in mending.ways_on)
    position = min(checker.piece_at(fork + followed), len(sequence) - 1)
    if position < sequence.settled or checker.after(position).pending:
        return None
    begun = checker.length_after(position)
    if begun <= fork:
        return Departure(position, [text[begun:fork] + way for way in mending.ways_on])
    kept = text[fork:begun]
    ways_on = [way.removeprefix(kept) for way in mending.ways_on if way.startswith(kept)]
    return Departure(position, list(filter(None, ways_on)))


def mended(departure: Departure, checker: Checker, source: TokenSource) -> Rewind | None:
    """Returns the rewind that leads back to a source, if there is one."""
    position, ways_on = departure
    texts = {way.encode() for way in ways_on}
    if any(way.isspace() for way in ways_on):
        texts.add(END)
    others = source.alternatives(position, is_in_match=True)
    following = source.following(texts, others)
    if len(following):
        return Rewind(position, also_forbidden=np.setdiff1d(others, following))
    agreed = "".join(_NEXT_WORD.findall(shared_start(ways_on)))
    is_new = not checker.text.startswith(agreed, checker.length_after(position))
    return Rewind(position, dictated=agreed.encode()) if is_new else None
