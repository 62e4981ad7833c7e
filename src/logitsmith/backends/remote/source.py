"""The `TokenSource` for an upstream that can continue a text: the methods *rewind* and *redraw*.

Tokens come from the upstream's stream. After a rewind that stream no longer fits. The source then
writes what it can here, a rule's text or a draw among alternatives, and asks for a new one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from logitsmith.api import notices
from logitsmith.api.parts import Part
from logitsmith.api.replies import FinishReason
from logitsmith.arrays import NO_IDS, Ids
from logitsmith.backends.remote import steering
from logitsmith.backends.remote.alternatives import Alternatives
from logitsmith.backends.remote.plan import RemotePlan
from logitsmith.backends.remote.tokens import (
    END_TOKEN,
    UNKNOWN_TOKEN,
    Lexicon,
    UpstreamSequence,
    UpstreamToken,
    estimated_tokens,
    tokens_before,
)
from logitsmith.backends.remote.upstream.exchange import Piece, TopLogprobs
from logitsmith.checking.boundary import Verdict
from logitsmith.checking.checker import Checker
from logitsmith.checking.goals.goal import Shortfall
from logitsmith.checking.goals.goals import Goals
from logitsmith.checking.match import Match
from logitsmith.checking.rewrite import END
from logitsmith.decoding.sequence import Odds
from logitsmith.decoding.source import Flow, GiveUp, Next, Rewind, TokenSource
from logitsmith.decoding.urgency import EXTRA_ROOM
from logitsmith.errors import Notice
from logitsmith.text.sentences import gaps_in

# Streams that are given up in a row, with no text settled between them.
_MOST_STALLS = 24
_MOST_BILLED_STALLS = 8
REDRAWN_TOKENS = 4  # at a raised temperature, which is enough for any one character
_HELD_FOR_REDRAWS = 6  # pieces, where the only way out of a match is to write again from before it
_LONGEST_SENTENCE = 1000  # characters; a longer one is sent as it comes
_LAST_RESORTS = 3
_MOST_FETCHED = 6  # positions of one match, each of which takes a request
_ASKED_AGAIN = 2  # times at one position, before a reply goes further back


class NeedPiece(NamedTuple):
    """Asks for what the upstream writes next. The answer is a `Piece` or a `StreamEnd`."""

    is_new: bool  # whether the last stream no longer fits, so that it takes a new request


_NEXT_IN_STREAM = NeedPiece(is_new=False)
_FROM_NEW_STREAM = NeedPiece(is_new=True)


class NeedAlternatives(NamedTuple):
    """Asks for the `TopLogprobs` after a beginning of the text. The answer may be None."""

    text: str


class NeedAdvice(NamedTuple):
    """Says that only a model which is told of some faults can mend them. It has no answer."""

    faults: Sequence[Shortfall]


class StreamEnd(NamedTuple):
    """The upstream has ended the text.

    Attributes:
        reason: Its own.
        top: The alternatives at its end token.
        has_calls: Whether calls follow, so that the answer owes nothing.
    """

    reason: FinishReason
    top: TopLogprobs | None = None
    has_calls: bool = False


class UpstreamSource(TokenSource):
    """Supplies a thought or an answer. `TokenSource` describes its methods.

    Attributes:
        room: The most tokens that the text may have.
        is_full: Whether it has run out of room.
        stalls: How many of the upstream's streams it has given up since it last got further.
        has_written_in: Whether it has written a missing phrase in as a last resort.
    """

    can_redraw = True

    def __init__(
        self,
        plan: RemotePlan,
        part: Part,
        sequence: UpstreamSequence,
        checker: Checker,
        goals: Goals,
        room: int,
        random: np.random.Generator,
    ) -> None:
        self.is_greedy = plan.chain.is_greedy
        self.room = room
        self.is_full = False
        self.stalls = 0
        self._most_stalls = _MOST_STALLS if plan.upstream.is_local else _MOST_BILLED_STALLS
        self._plan = plan
        self._part = part
        self._sequence = sequence
        self._checker = checker
        self._goals = goals
        self._lexicon = Lexicon()
        self._known = Alternatives(plan, part, sequence, self._lexicon, goals, random)
        self._stream_fits = True  # whether the upstream's stream still goes on from the text
        self._has_left_stream = False  # ever
        self._settled = 0  # as it was when `stalls` began to count
        self._reason: FinishReason = "stop"  # for which the text is about to end
        self._deadline: int | None = None  # for its debts, once the model would rather end
        self._last_resorts = 0
        self._faults: Sequence[Shortfall] = ()  # of which the model is about to be told
        is_chat = plan.requests[0].messages is not None and plan.may_ask_again
        has_patterns = any(not debt.phrases for debt in goals.all_debts())
        # Without alternatives nothing can be steered, and a pattern has no text to favour.
        self._advises = is_chat and bool(goals.shaping) and (has_patterns or not plan.draws_here)

    @property
    def tokens(self) -> int:
        """How many the text has."""
        return tokens_before(self._sequence, len(self._sequence))

    @property
    def has_written_in(self) -> bool:
        return self._last_resorts > 0

    @property
    def is_stuck(self) -> bool:
        """Whether a rewind has ruled something out at the text's end."""
        return bool(self._sequence.forks[len(self._sequence)].forbidden)

    def next_token(self) -> Flow[Next]:
        if self._sequence.settled > self._settled:
            self._settled = self._sequence.settled
            self.stalls = 0
        if self._faults:
            yield NeedAdvice(self._faults)
        while True:
            if self._sequence.dictated:
                self._stream_fits = False
            if not self._stream_fits:
                self._has_left_stream = True
                own = yield from self._write_here()
                if own is not None:
                    return own
                self.stalls += 1
                if self.stalls > 2 * self._most_stalls:  # replacements can undo each other for ever
                    return GiveUp(notices.OUT_OF_TRIES)
            event = yield _NEXT_IN_STREAM if self._stream_fits else _FROM_NEW_STREAM
            self._stream_fits = True
            if event.top is not None:
                self._sequence.forks[len(self._sequence)].scores = event.top
            token = self._take(event) if isinstance(event, Piece) else self._take_end(event)
            if token:
                return token

    def alternatives(self, position: int, *, is_in_match: bool) -> Ids:
        if self.stalls >= self._most_stalls or not self._has_room(position):
            return NO_IDS
        if others := self._known.others(position):
            return np.array(sorted(others), np.intp)
        # The upstream can be asked to write again, but inside a match it would only finish that.
        is_worn = len(self._sequence.forks[position].forbidden) >= _ASKED_AGAIN
        if is_in_match or (is_worn and position > self._sequence.settled):
            return NO_IDS
        return np.array([UNKNOWN_TOKEN], np.intp)

    def learn_alternatives(self, first: int, last: int) -> Flow[None]:
        for position in reversed(range(first, min(last + 1, first + _MOST_FETCHED))):
            fork = self._sequence.forks[position]
            if self._plan.draws_here and fork.scores is None:
                self._stream_fits = False
                text = self._checker.text[: self._checker.length_after(position)]
                top = yield NeedAlternatives(text)
                fork.scores = top or ()

    def probability(self, position: int) -> float:
        return self._known.probability(position)

    def still_wins(self, position: int, shift: float) -> bool:
        return self._known.still_wins(position, shift)

    def bytes_of(self, token: int) -> bytes:
        return self._lexicon.pieces[token]

    def is_end(self, token: int) -> bool:
        return token == END_TOKEN

    def starting_with(self, prefix: bytes) -> Ids:
        return self._lexicon.starting_with(prefix)

    def end_tokens(self) -> Ids:
        return np.array([END_TOKEN], np.intp)

    def full_stop(self, position: int) -> tuple[str, float]:
        return self._known.full_stop(position)

    def room_after(self, position: int) -> int:
        return max(self.room - tokens_before(self._sequence, position), 0)

    def tokens_in(self, text: str) -> int:
        return estimated_tokens(text)

    def ask_again(self, faults: Sequence[Shortfall]) -> bool:
        self._faults = faults if self._advises else ()
        return bool(self._faults)

    def may_end(self, position: int) -> bool:
        return self._known.may_end(position)

    def reconsider(self, verdict: Verdict) -> Rewind | None:
        """Takes back a drawn token that ends in a banned word: to see more would cost a request."""
        is_suspect = (
            not (verdict.matches or self._plan.writes) and self._checker.ends_in_likely_match()
        )
        if is_suspect and self._sequence.proposals[-1].is_drawn:
            return Rewind(len(self._sequence) - 1, is_counted=False)
        return None

    def hold(self, position: int) -> int:
        if self._advises and self._goals.shortfalls(len(self._sequence)):
            position = last_sentence_start(self._checker, self._sequence.settled, position)
        if self._plan.draws_here:
            return position
        return min(position, len(self._sequence) - _HELD_FOR_REDRAWS)

    def rollback(self, position: int) -> None:
        self._stream_fits = False

    def why_stuck(self, last_match: Match | None, *, is_exhausted: bool) -> Notice:
        return notices.OUT_OF_TRIES

    def _is_redrawn(self) -> bool:
        """Whether the next token is among those that a rewind may have had drawn another way."""
        position = len(self._sequence)
        first = max(position + 1 - REDRAWN_TOKENS, self._sequence.settled)
        return any(self._sequence.forks[at].forbidden for at in range(first, position + 1))

    def _has_room(self, position: int) -> bool:
        return tokens_before(self._sequence, position) < self.room

    def _take(self, piece: Piece) -> UpstreamToken | None:
        """Returns the upstream's piece, unless it has no room or a missing phrase comes instead."""
        self.steps += piece.tokens
        position = len(self._sequence)
        if not self._has_room(position):
            return self._wind_up("length")
        if not (self._goals.has_debts or self._goals.quotas(position)):
            return self._token(piece)
        left = min(self.room, self._deadline or self.room) - self.tokens
        room = int(self._goals.room(position, left))
        debt = self._last_resort()
        if debt and left <= estimated_tokens(debt):
            is_full = self.room - self.tokens <= estimated_tokens(debt)
            return self._wind_up("length" if is_full else "stop")
        if not self.is_stuck:
            phrase = steering.favoured(self._goals, piece, position, room, self._checker.text)
            self._sequence.dictated = phrase.encode()
        return None if self._sequence.dictated else self._token(piece)

    def _take_end(self, end: StreamEnd) -> UpstreamToken | None:
        """Returns the end token, unless the answer first gets more room for what it lacks."""
        position = len(self._sequence)
        if end.has_calls:
            self._goals.waive(position)
        lacking = 0 if self._goals.may_end(position) else len(self._goals.shortfalls(position))
        if lacking and end.reason == "stop" and self._deadline is None and self._plan.draws_here:
            self._deadline = self.tokens + EXTRA_ROOM * lacking
            self._sequence.forks[position].forbidden.append(np.array([END_TOKEN]))
            self._stream_fits = False
            return None
        return self._wind_up(end.reason)

    def _write_here(self) -> Flow[UpstreamToken | GiveUp | None]:
        """Returns what comes next if it takes no new stream, or else None."""
        sequence = self._sequence
        position = len(sequence)
        fork = sequence.forks[position]
        if sequence.unwritten(position):
            return self._dictate()
        if not self._has_room(position):
            return self._wind_up("length") or self._dictate()
        if fork.forbidden:
            yield from self.learn_alternatives(position, position)
        elif not (fork.lowered and fork.scores):
            return None
        if piece := self._known.draw(position):
            self._reason = "stop"
            return self._token(piece, is_drawn=True)
        if self._deadline is not None and not self._goals.may_end(position):
            return self._wind_up("stop") or self._dictate()
        return GiveUp(notices.OUT_OF_TRIES) if self.stalls >= self._most_stalls else None

    def _wind_up(self, reason: FinishReason) -> UpstreamToken | None:
        """Returns the end token, or None if the missing phrases have been dictated before it."""
        self._reason = reason
        self.is_full = not self._has_room(len(self._sequence))
        if debt := self._last_resort():
            self._last_resorts += 1
            self._sequence.dictated = debt.encode() + END
            return None
        return self._token(Piece("", self._part, tokens=0))

    def _last_resort(self) -> str:
        if self._last_resorts >= _LAST_RESORTS:
            return ""
        position = len(self._sequence)
        return steering.last_resort(self._goals, position, self._checker.text, self._last_resorts)

    def _dictate(self) -> UpstreamToken:
        due = self._sequence.unwritten(len(self._sequence))
        text = due.removesuffix(END).decode()
        token = self._token(Piece(text, self._part, estimated_tokens(text)), is_dictated=True)
        if text and due.endswith(END):
            token.unwritten = END
        return token

    def _token(
        self, piece: Piece, *, is_drawn: bool = False, is_dictated: bool = False
    ) -> UpstreamToken:
        """A piece with no text is the end."""
        odds: Sequence[Odds] = ()
        if self._plan.wants_odds and not is_dictated:
            odds = self._known.odds(len(self._sequence), piece.text)
        return UpstreamToken(
            token=self._lexicon.id_of(piece.text),
            data=piece.text.encode(),
            ends=None if piece.text else self._reason,
            is_dictated=is_dictated,
            is_bent=is_dictated or (self._has_left_stream and self._is_redrawn()),
            odds=odds,
            is_changed=is_drawn,
            piece=piece,
            total=self.tokens + piece.tokens,
            is_drawn=is_drawn,
        )


def last_sentence_start(checker: Checker, settled: int, position: int) -> int:
    """Returns the last position up to one at which a sentence begins, unless that is very long."""
    held = settled
    end = checker.length_after(min(position + 1, checker.count))
    for gap in gaps_in(checker.text, checker.length_after(held), end):
        first = checker.piece_at(gap.end)
        if first <= position and checker.length_after(first) >= gap.start:
            held = first
    is_long = checker.length_after(position) - checker.length_after(held) > _LONGEST_SENTENCE
    return position if is_long else held
