"""A thought or an answer that the upstream can continue: a decoder, put together for that."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from logitsmith.api import notices
from logitsmith.api.parts import Part
from logitsmith.backends.remote.plan import RemotePlan
from logitsmith.backends.remote.source import NeedAlternatives, NeedPiece, StreamEnd, UpstreamSource
from logitsmith.backends.remote.tokens import UpstreamSequence, tokens_before
from logitsmith.backends.remote.upstream.exchange import Piece, TopLogprobs
from logitsmith.checking.checker import Checker
from logitsmith.checking.goals.goal import Goals, ReplySoFar
from logitsmith.decoding.decoder import Decoder
from logitsmith.decoding.evasions import Evasions
from logitsmith.decoding.events import Decoding, Observer
from logitsmith.decoding.rewind import RewindPolicy
from logitsmith.decoding.screen import Screen
from logitsmith.errors import Notice
from logitsmith.formats.sections import State


class Passage:
    """One part of one reply. Its writer answers what it needs, and sends what it releases.

    Attributes:
        need: What it waits for, or None once it is over.
    """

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
        is_answer = part == "answer"
        for_tokens, for_matches = random.spawn(2)
        sequence = UpstreamSequence()
        checker = Checker(
            {part: plan.matchers[part], "answer": plan.matchers["answer"]},
            plan.stops if is_answer else None,
            State(part=part),
            prefill,
            most_held=plan.most_held,
            sources=plan.sources,
        )
        so_far = ReplySoFar(checker, partial(tokens_before, sequence))
        goals = Goals(plan.goals if is_answer else (), so_far)
        source = UpstreamSource(plan, part, sequence, checker, goals, room, for_tokens)
        policy = RewindPolicy(sequence, checker, source, plan.options.lookback, for_matches)
        self.part = part
        self.source = source
        self.decoder = Decoder(
            Decoding(sequence, checker, source, policy, screen),
            goals,
            Evasions(checker, plan.vocabulary),
            observers,
        )
        self._sequence = sequence
        self._checker = checker
        self._policy = policy
        self._flow = self.decoder.run_blocking()
        self.need: NeedPiece | NeedAlternatives | None = next(self._flow, None)

    @property
    def text(self) -> str:
        """What the upstream is to go on from, with the client's own beginning."""
        ending = self.decoder.ending
        return self._checker.text[: ending.length] if ending else self._checker.text

    @property
    def is_suspect(self) -> bool:
        """Whether the last piece made a match that the next will nearly always confirm."""
        checker = self._checker
        return checker.count > 0 and checker.ends_in_likely_match() and checker.previous.clean

    def send(self, answer: Piece | StreamEnd | TopLogprobs | None) -> bool:
        """Gives it what it needs. Returns whether the upstream's stream is still of use to it."""
        try:
            self.need = self._flow.send(answer)
        except StopIteration:
            self.need = None
        return isinstance(self.need, NeedPiece) and not self.need.is_new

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
        found = [notices.WRITTEN_IN] if self.source.has_written_in else []
        found += self.decoder.notices
        if self.decoder.ending:
            found += self.decoder.ending.notices()
        if self._policy.soft_budget_spent:
            found.append(notices.SOFT_RETRIES_SPENT)
        return found
