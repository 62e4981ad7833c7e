"""A thought or an answer that comes from an upstream in pieces: a decoder, put together for it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np

from logitsmith.api import notices
from logitsmith.api.parts import Part
from logitsmith.backends.remote.plan import RemotePlan
from logitsmith.backends.remote.source import (
    NeedAdvice,
    NeedAlternatives,
    NeedPiece,
    UpstreamSource,
)
from logitsmith.backends.remote.tokens import UpstreamSequence, tokens_before
from logitsmith.backends.remote.upstream.exchange import Piece
from logitsmith.checking.checker import Checker
from logitsmith.checking.goals.goal import GoalFactory
from logitsmith.checking.goals.goals import Goals
from logitsmith.checking.goals.reply import ReplySoFar
from logitsmith.decoding.decoder import Decoder
from logitsmith.decoding.evasions import Evasions
from logitsmith.decoding.events import Decoding, MatchEvent, Observer
from logitsmith.decoding.policy import Policy
from logitsmith.decoding.rewind import RewindPolicy
from logitsmith.decoding.screen import Screen
from logitsmith.decoding.source import TokenSource
from logitsmith.errors import Notice
from logitsmith.formats.sections import State

Source = TypeVar("Source", bound=TokenSource)


class Passage(ABC, Generic[Source]):
    """One part of one reply. Its writer answers what it needs, and sends what it releases.

    Attributes:
        need: What it waits for, or None once it is over.
    """

    def __init__(
        self,
        plan: RemotePlan,
        part: Part,
        prefill: str,
        aims: Sequence[GoalFactory],
        screen: Screen,
        observers: Sequence[Observer],
    ) -> None:
        is_answer = part == "answer"
        given = min(len(plan.requests[0].written.answer), len(prefill)) if is_answer else None
        sequence = UpstreamSequence()
        checker = Checker(
            {part: plan.matchers[part], "answer": plan.matchers["answer"]},
            plan.stops if is_answer else None,
            State(part=part),
            prefill,
            most_held=plan.most_held,
            sources=plan.sources,
        )
        so_far = ReplySoFar(
            checker, partial(tokens_before, sequence), given=given, may_call=plan.may_call
        )
        goals = Goals(aims, so_far)
        self.part = part
        source, policy = self._source_and_policy(sequence, checker, goals)
        self._evasions = Evasions(checker, plan.vocabulary)
        self.source = source
        self.decoder = Decoder(
            Decoding(sequence, checker, source, policy, screen),
            goals,
            self._evasions,
            observers,
        )
        self._sequence = sequence
        self._checker = checker
        self._policy = policy
        self._flow = self.decoder.run_blocking()
        self.need: NeedPiece | NeedAlternatives | NeedAdvice | None = next(self._flow, None)

    @property
    def text(self) -> str:
        """What the upstream is to go on from, with the client's own beginning."""
        ending = self.decoder.ending
        return self._checker.text[: ending.length] if ending else self._checker.text

    @property
    def settled_text(self) -> str:
        """As much of that as can no longer be taken back."""
        return self._checker.text[: self._checker.length_after(self._sequence.settled)]

    @property
    def is_suspect(self) -> bool:
        """Whether the last piece made a match that the next will nearly always confirm."""
        checker = self._checker
        return checker.count > 0 and checker.ends_in_likely_match() and checker.previous.clean

    def send(self, answer: object) -> bool:
        """Gives it what it needs. Returns whether the upstream's stream is still of use to it."""
        try:
            self.need = self._flow.send(answer)
        except StopIteration:
            self.need = None
        return isinstance(self.need, NeedPiece) and not self.need.is_new

    def watch_for(self, denied: Iterable[MatchEvent]) -> None:
        """Takes the matches for which a model was asked again. It may now try those in disguise."""
        for event in denied:
            if event.part == self.part and event.entry.effect.is_ban:
                self._evasions.watch_throughout(event.entry, event.text, self.part)

    def give_up(self, cause: Notice) -> None:
        """Ends it where it last broke no rule."""
        self.decoder.give_up(cause)
        self.need = None

    def release(self) -> tuple[list[Piece], tuple[Any, ...]]:
        """Returns what has become safe to send since the last call, and the notes on that."""
        release = self.decoder.release()
        if release is None:
            return [], ()
        positions = release.positions
        pieces = [
            token.piece for token in self._sequence.proposals[positions.start : positions.stop]
        ]
        if release.ending:  # a stop string or a halt may cut into a piece
            text = self.text[self._checker.length_after(positions.start) :]
            surplus = sum(len(piece.text) for piece in pieces) - len(text)
            if surplus > 0:
                pieces[-1] = pieces[-1]._replace(text=pieces[-1].text[:-surplus])
            elif surplus < 0:
                pieces.append(Piece(text[surplus:], self.part))
        return pieces, release.notes

    def notices(self) -> list[Notice]:
        """Returns the warnings about it, once it is over."""
        found = [*self.decoder.notices]
        if self.decoder.ending:
            found += self.decoder.ending.notices()
        if self._policy.soft_budget_spent:
            found.append(notices.SOFT_RETRIES_SPENT)
        return found

    @abstractmethod
    def _source_and_policy(
        self, sequence: UpstreamSequence, checker: Checker, goals: Goals
    ) -> tuple[Source, Policy]:
        """Returns the parts in which the methods differ."""


class ContinuedPassage(Passage[UpstreamSource]):
    """One that the upstream can continue from any place."""

    def __init__(
        self,
        plan: RemotePlan,
        part: Part,
        prefill: str,
        room: int,
        random: np.random.Generator,
        screen: Screen,
        observers: Sequence[Observer],
    ) -> None:
        """`room` is how many tokens it may have."""
        self._plan = plan
        self._room = room
        self._random = random
        goals = plan.goals if part == "answer" else ()
        super().__init__(plan, part, prefill, goals, screen, observers)

    def notices(self) -> list[Notice]:
        has_written_in = self.source.has_written_in or self.decoder.has_written_in
        written_in = [notices.WRITTEN_IN] if has_written_in else []
        return written_in + super().notices()

    def _source_and_policy(
        self, sequence: UpstreamSequence, checker: Checker, goals: Goals
    ) -> tuple[UpstreamSource, Policy]:
        plan = self._plan
        for_tokens, for_matches = self._random.spawn(2)
        source = UpstreamSource(plan, self.part, sequence, checker, goals, self._room, for_tokens)
        return source, RewindPolicy(sequence, checker, source, plan.options.lookback, for_matches)
