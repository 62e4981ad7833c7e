"""A text that the upstream cannot continue, judged as it passes: the method *retry*.

A value is written into the stream, which goes on as it would have. Any other match takes back all
that is not settled, and under such rules only whole sentences are.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import regex

from logitsmith.api.parts import Part
from logitsmith.api.replies import FinishReason
from logitsmith.arrays import NO_IDS, Ids
from logitsmith.backends.remote.passage import Passage
from logitsmith.backends.remote.patience import Patience
from logitsmith.backends.remote.plan import RemotePlan
from logitsmith.backends.remote.source import NeedPiece, StreamEnd, last_sentence_start
from logitsmith.backends.remote.tokens import (
    END_TOKEN,
    UNKNOWN_TOKEN,
    UpstreamSequence,
    UpstreamToken,
    estimated_tokens,
    tokens_before,
)
from logitsmith.backends.remote.upstream.exchange import Piece
from logitsmith.checking.checker import Checker
from logitsmith.checking.goals.goal import GoalFactory, Shortfall
from logitsmith.checking.goals.goals import Goals
from logitsmith.checking.match import Entry, Match
from logitsmith.checking.rewrite import END
from logitsmith.decoding.events import MatchEvent, Observer
from logitsmith.decoding.policy import Policy
from logitsmith.decoding.screen import Screen
from logitsmith.decoding.source import DeadEnd, Flow, Next, Rewind, TokenSource

# A sentence can begin at each of these places, and text is settled only between two pieces.
_WORD_BEGINS = regex.compile(
    r"(?<=\S\s+)(?=\S)|(?<=[。！？][\p{Pe}\p{Pf}]*)(?=[^\p{Pe}\p{Pf}。！？])"
)


class AskAgain(NamedTuple):
    """An answer to `NeedPiece`: something else in the reply is at fault, so the try is given up."""


class Setback(NamedTuple):
    """What a try lost.

    Attributes:
        dropped: The text that was taken back.
        matches: The one that it was for, unless the fault lay elsewhere.
        lacking: What the answer still owed, if that was the fault.
    """

    dropped: str = ""
    matches: Sequence[MatchEvent] = ()
    lacking: Sequence[Shortfall] = ()


class PassingSource(TokenSource):
    """Supplies the pieces of one stream after another. `TokenSource` describes its methods.

    Attributes:
        room: The most tokens that the text may have. The upstream counts only its own request's.
        is_given_up: Whether the last stream no longer fits the text.
        lacking: What the answer owed when that stream ended.
    """

    def __init__(
        self,
        part: Part,
        sequence: UpstreamSequence,
        checker: Checker,
        goals: Goals,
        patience: Patience,
        *,
        holds_sentences: bool,
    ) -> None:
        self.room: int | None = None
        self.is_given_up = False
        self.lacking: Sequence[Shortfall] = ()
        self._part = part
        self._sequence = sequence
        self._checker = checker
        self._goals = goals
        self._patience = patience
        self._holds_sentences = holds_sentences
        self._reason: FinishReason = "stop"  # for which the text is about to end
        self._last_piece = ""  # as the upstream wrote it

    @property
    def tokens(self) -> int:
        """How many the text has."""
        return tokens_before(self._sequence, len(self._sequence))

    def next_token(self) -> Flow[Next]:
        if due := self._sequence.unwritten(len(self._sequence)):
            return self._dictate(due)
        if self.is_given_up:
            self._last_piece = ""
        event = yield NeedPiece(is_new=self.is_given_up)
        self.is_given_up = False
        self.lacking = []
        if isinstance(event, AskAgain):
            return DeadEnd()
        if isinstance(event, StreamEnd):
            return self._take_end(event)
        if self.room is not None and self.tokens >= self.room:
            return self._take_end(StreamEnd("length"))
        self.steps += event.tokens
        return self._token(self._after_value(event))

    def alternatives(self, position: int, *, is_in_match: bool) -> Ids:
        return NO_IDS

    def is_end(self, token: int) -> bool:
        return token == END_TOKEN

    def hold(self, position: int) -> int:
        """Returns the last position up to that one at which a sentence begins."""
        if not self._holds_sentences:
            return position
        return last_sentence_start(self._checker, self._sequence.settled, position)

    def tokens_in(self, text: str) -> int:
        return estimated_tokens(text)

    def ask_again(self, faults: Sequence[Shortfall]) -> bool:
        if faults[0].is_excess:
            may_ask = self._patience.has_try_at(self._checker.length_after(self._sequence.settled))
        else:
            may_ask = self._patience.spend_on_shortfall()
        self.lacking = faults if may_ask else ()
        return may_ask

    def _take_end(self, end: StreamEnd) -> UpstreamToken | DeadEnd:
        position = len(self._sequence)
        if end.has_calls:
            self._goals.waive(position)
        can_go_on = end.reason == "stop" or not self._sequence.settled
        if can_go_on and not self._goals.may_end(position):
            shortfalls = self._goals.shortfalls(position)
            if shortfalls and self.ask_again(shortfalls):
                return DeadEnd()
        self._reason = end.reason
        return self._token(Piece("", self._part, tokens=0))

    def _after_value(self, piece: Piece) -> Piece:
        """A value's last space stands for the one with which the next piece begins."""
        last = self._last_piece
        self._last_piece = piece.text
        follows_value = last and self._checker.text.endswith(" ") and not last.endswith(" ")
        if follows_value and piece.text.startswith(" ") and piece.text != " ":
            return Piece(piece.text[1:], piece.part, piece.tokens)
        return piece

    def _dictate(self, due: bytes) -> UpstreamToken:
        text = due.removesuffix(END).decode()
        token = self._token(Piece(text, self._part, estimated_tokens(text)))
        token.is_favoured = False
        if text and due.endswith(END):
            token.unwritten = END
        return token

    def _token(self, piece: Piece) -> UpstreamToken:
        """A piece with no text is the end.

        Each token counts as dictated, since all that follows a replacement must be kept. The
        upstream's own also count as favoured, which tells observers that the model had its say.
        """
        return UpstreamToken(
            token=UNKNOWN_TOKEN if piece.text else END_TOKEN,
            data=piece.text.encode(),
            ends=None if piece.text else self._reason,
            is_dictated=True,
            is_favoured=True,
            piece=piece,
            total=self.tokens + piece.tokens,
        )


class RetryPolicy(Policy):
    """Goes back to what is settled, and no less far. `Policy` describes the methods.

    Attributes:
        setback: The last one.
    """

    def __init__(
        self,
        sequence: UpstreamSequence,
        checker: Checker,
        source: PassingSource,
        patience: Patience,
        random: np.random.Generator,
    ) -> None:
        self.setback = Setback()
        self._sequence = sequence
        self._checker = checker
        self._source = source
        self._patience = patience
        self._random = random
        self._kept: set[tuple[int, Entry]] = set()  # thinned matches, each by its start

    def weighs(self, match: Match, strict: bool) -> bool:
        return match.start >= self._settled_length and (match.start, match.entry) not in self._kept

    def after_match(self, match: Match, strict: bool) -> Rewind | None:
        if not match.entry.effect.is_ban and self._lets_stay(match):
            self._kept.add((match.start, match.entry))
            return None
        checker = self._checker
        matched = checker.text[match.start : match.end]
        event = MatchEvent(match.entry, checker.last.state.part, match.start, matched, stays=False)
        return self._give_up_try([event])

    def after_clean_token(self, strict: bool) -> int:
        return self.last_clean(self._checker.piece_at(self._checker.last.hold))

    def after_dead_end(self) -> Rewind:
        return self._give_up_try([])

    def last_clean(self, position: int) -> int:
        settled = self._sequence.settled
        while position > settled and not self._checker.after(position).clean:
            position -= 1
        return max(position, settled)

    @property
    def _settled_length(self) -> int:
        return self._checker.length_after(self._sequence.settled)

    def _lets_stay(self, thinned: Match) -> bool:
        if self._random.random() < thinned.entry.effect.keep:
            return True
        if self._patience.spend_on_bias(self._settled_length):
            return False
        self.soft_budget_spent = True
        return True

    def _give_up_try(self, matches: list[MatchEvent]) -> Rewind:
        dropped = self._checker.text[self._settled_length :]
        self.setback = Setback(dropped, matches, self._source.lacking)
        self._source.is_given_up = True
        self._kept.clear()
        return Rewind(self._sequence.settled)


class PassingPassage(Passage[PassingSource]):
    """A thought or an answer, with that source and that policy."""

    def __init__(
        self,
        plan: RemotePlan,
        part: Part,
        prefill: str,
        goals: Sequence[GoalFactory],
        patience: Patience,
        random: np.random.Generator,
        screen: Screen,
        observers: Sequence[Observer],
    ) -> None:
        self._holds_sentences = part in plan.retried_parts
        self._cuts_pieces = self._holds_sentences or bool(goals)
        self._patience = patience
        self._random = random
        super().__init__(plan, part, prefill, goals, screen, observers)

    @property
    def setback(self) -> Setback:
        """What the last try lost, once `need` asks for a new one."""
        return self._retry_policy.setback

    def take(self, piece: Piece) -> bool:
        """Like `send`, but it first cuts the piece wherever a sentence could begin in it."""
        texts = _WORD_BEGINS.split(piece.text) if self._cuts_pieces else [piece.text]
        if len(texts) == 1:
            return self.send(piece)
        first, *others = texts
        pieces = [Piece(first, piece.part, piece.tokens)]
        pieces += [Piece(text, piece.part, tokens=0) for text in others]
        return all(map(self.send, pieces))

    def _source_and_policy(
        self, sequence: UpstreamSequence, checker: Checker, goals: Goals
    ) -> tuple[PassingSource, Policy]:
        patience = self._patience
        source = PassingSource(
            self.part, sequence, checker, goals, patience, holds_sentences=self._holds_sentences
        )
        self._retry_policy = RetryPolicy(sequence, checker, source, patience, self._random)
        return source, self._retry_policy
