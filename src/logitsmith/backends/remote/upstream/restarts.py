"""Notices an upstream that was asked to continue a text, and began a new reply instead.

The trials say whether it can continue, but the server behind an address may change, and a gateway
may hand each request to another. Unnoticed, it would repeat its opening after every match.
"""

import re

from logitsmith.backends.remote.upstream.exchange import Batch, Finish, PartialReply, Piece

_LOOKED_AT = 160  # characters of a stream that begins like a new reply
_OPENING = 400  # characters of the text, which a new reply would say again
_SAME_BEGINNING = 10  # characters
_SAME_WORDS = 4  # in a row
_MOST_ODD_BEGINNINGS = 3  # in a row; one alone may be "Mc" and "Donald"


class NotContinuedError(Exception):
    """A reply has belied the trial that said the upstream continues a text."""


class RestartWatch:
    """Watches the streams of one reply. It holds one back only if that begins like a new reply."""

    def __init__(self) -> None:
        self._odd_beginnings = 0
        self._given = PartialReply()
        self._held: Batch | None = None  # None once the stream is known to go on

    def begin(self, given: PartialReply) -> None:
        """Takes the text that the next stream is to continue."""
        self._given = given
        self._held = [] if given.open_text else None

    def mend(self, batch: Batch) -> Batch:
        """Raises `NotContinuedError` for a stream that has begun anew."""
        if self._held is None:
            return batch
        held = self._held + batch
        pieces = [event for event in held if isinstance(event, Piece)]
        text = "".join(piece.text for piece in pieces if piece.part == self._given.part)
        if not text:
            return batch
        given = self._given.open_text
        follows_word = given[-1].islower() or given[-1] in ".!?,"
        is_odd = follows_word and text[0].isupper()
        if is_odd or text[0] == given.lstrip()[:1]:
            if _repeats_opening(given, text):
                raise NotContinuedError
            if len(text) < _LOOKED_AT and not isinstance(held[-1], Finish):
                self._held = held
                return []
        self._odd_beginnings = self._odd_beginnings + 1 if is_odd else 0
        if self._odd_beginnings >= _MOST_ODD_BEGINNINGS:
            raise NotContinuedError
        self._held = None
        return held


def _repeats_opening(given: str, text: str) -> bool:
    opening = given.lstrip()[:_OPENING]
    beginning = opening[:_SAME_BEGINNING]
    if " " in beginning.strip() and text.startswith(beginning):
        return True
    return not _runs_of_words(opening).isdisjoint(_runs_of_words(text[:_LOOKED_AT]))


def _runs_of_words(text: str) -> set[tuple[str, ...]]:
    words = re.findall(r"\w+", text)
    runs = (words[at : at + _SAME_WORDS] for at in range(len(words) - _SAME_WORDS + 1))
    return {tuple(run) for run in runs if len(set(run)) == _SAME_WORDS}
