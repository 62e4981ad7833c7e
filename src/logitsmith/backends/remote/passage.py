"""A thought or an answer that the upstream can continue: judged as it comes, and rewound.

It does no I/O. Its writer gives it the upstream's pieces, and begins a new request whenever it says
that the old one no longer fits.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from logitsmith.api import notices
from logitsmith.api.parts import Part
from logitsmith.api.replies import FinishReason
from logitsmith.backends.remote.alternatives import END_TOKEN, Alternatives, Lexicon
from logitsmith.backends.remote.extent import Extent
from logitsmith.backends.remote.plan import Plan
from logitsmith.backends.remote.required import Required, tokens_in
from logitsmith.backends.remote.review import thinned_characters
from logitsmith.backends.remote.upstream.exchange import Piece, Top
from logitsmith.checking.checker import Checker, MoreScans, Verdict
from logitsmith.checking.goals.progress import EXTRA_ROOM
from logitsmith.checking.match import Match, Scan
from logitsmith.checking.rewrite import END
from logitsmith.decoding.options import Options
from logitsmith.decoding.rewind import Rewind, RewindPolicy
from logitsmith.decoding.rewinder import Rewinder
from logitsmith.decoding.screen import Screen
from logitsmith.decoding.sequence import Proposal
from logitsmith.decoding.trace import Step, Trace
from logitsmith.errors import Notice
from logitsmith.formats.sections import State
from logitsmith.sampling.chain import Chain

MAX_STALLS = 24  # rewinds of the upstream in a row, with no text settled between them
_HELD_FOR_REDRAWS = 6  # pieces, where the only way out of a match is to write again from before it
_LAST_RESORTS = 3
_MOST_FETCHED = 6  # positions of one match, each of which takes a request

OUT_OF_TRIES = Notice(
    "too_many_tries",
    "rules",
    "The reply ends early because the upstream broke a rule at every try. Ask for something else, "
    "raise the temperature, or ban less.",
)
SOFT_BUDGET = Notice(
    "soft_budget_spent",
    "rules",
    "Soft phrases caused too many retries, so some of them stayed. Take common words off the list.",
)


class _Setting(NamedTuple):
    """What the rewind policy knows of the request. Grammars are the upstream's business."""

    options: Options
    chain: Chain
    vocabulary: Lexicon
    has_grammar: bool = False
    may_fail_in_grammar: bool = False


class _Judged(NamedTuple):
    """What the last piece means, before anything is done about it."""

    verdict: Verdict
    matches: list[Match]
    strict: bool


class Passage(Rewinder):
    """One part of one reply.

    Attributes:
        extent: Its length in tokens, and its room.
        stalls: How many of the upstream's streams it has given up since it last got further.
        is_full: Whether it has run out of room.
    """

    _required: Required
    _choices: Alternatives

    def __init__(
        self,
        plan: Plan,
        part: Part,
        prefill: str,
        room: int,
        random: np.random.Generator,
        screen: Screen,
    ) -> None:
        self.part, self._plan, self._matcher = part, plan, plan.matchers[part]
        stops = plan.stops if part == "answer" else None
        checker = Checker(
            {part: self._matcher}, stops, State(part=part), prefill, most_held=plan.most_held
        )
        trace = Trace(screen, is_greedy=plan.chain.is_greedy) if plan.trace else None
        super().__init__([], checker, plan.matchers["answer"], plan.vocabulary, trace, screen)
        self._required = Required(plan.required if part == "answer" else (), prefill)
        self.extent = extent = Extent(
            room, self._required, plan.options if part == "answer" else None
        )
        transcript, (for_tokens, for_matches) = self._transcript, random.spawn(2)
        self._choices = choices = Alternatives(plan, part, transcript, for_tokens, extent)
        setting = _Setting(plan.options, plan.chain, choices.vocabulary)
        self._policy = RewindPolicy(setting, transcript, checker, extent, choices, for_matches)
        self._pieces: list[Piece] = []
        self.stalls = self._sent = self._last_resorts = 0
        self.is_full = False
        self._reason: FinishReason = "stop"  # for which the text is about to end
        self._fits = True  # whether the upstream's stream still goes on from the text
        self._deadline: int | None = None  # for what is required, once the model would rather end
        self._pending: _Judged | None = None  # a match that waits for its alternatives

    @property
    def text(self) -> str:
        """What the upstream is to go on from, with the client's own beginning."""
        return self._checker.text[: self._end] if self.finish_reason else self._checker.text

    @property
    def tokens(self) -> int:
        return self.extent.counts[-1]

    @property
    def is_stuck(self) -> bool:
        """Whether the upstream must write again where it failed, with no alternative known."""
        return not self.finish_reason and bool(self._transcript.forks[len(self._pieces)].forbidden)

    @property
    def is_suspect(self) -> bool:
        """Whether the last piece made a match that the next will nearly always confirm."""
        return [boundary.clean for boundary in self._checker.boundaries[-2:]] == [True, False]

    @property
    def wants_alternatives_after(self) -> str | None:
        """A beginning of the text, if the alternatives after it should be given to `supply`."""
        if (position := self._unknown_position()) is None:
            return None
        return self._checker.text[: self._checker.boundaries[position].chars]

    def take(self, piece: Piece) -> bool:
        """Judges the upstream's next piece. Returns whether its stream still fits."""
        self._policy.steps += piece.tokens
        self._begin(piece.top)
        if not self.extent.has_room(len(self._pieces)):
            self._wind_up("length")
        elif not (self._required and self._bring_in_required(piece)):
            self._try(piece)
        return self._go_on()

    def end(self, reason: FinishReason, top: Top | None = None, *, is_waived: bool = False) -> bool:
        """Judges the text as it ends. Returns whether it did. A call waives what is required."""
        self._begin(top)
        position, fork = len(self._pieces), self._transcript.forks[len(self._pieces)]
        if is_waived:
            self._required.waive()
        missing = self._required.missing(position)
        if missing and reason == "stop" and self._deadline is None and self._plan.draws_here:
            self._deadline = self.tokens + EXTRA_ROOM * len(missing)
            fork.forbidden.append(np.array([END_TOKEN]))
            self._fits = False
        else:
            self._wind_up(reason)
        self._go_on()
        return bool(self.finish_reason)

    def supply(self, top: Top | None) -> None:
        """Goes on with the alternatives that were wanted, or knowing that there are none."""
        self._transcript.forks[cast(int, self._unknown_position())].top = top or ()
        if self._pending and self._unknown_position() is None:
            pending, self._pending = self._pending, None
            self._conclude(pending)
        self._go_on()

    def give_up(self, cause: Notice) -> None:
        """Ends where the text last broke no rule."""
        self._choices.is_spent = True
        self._transcript.dictated = b""
        pending, self._pending = self._pending, None
        position = self._first_piece(pending.matches[0]) if pending else len(self._pieces)
        position = self._policy.last_clean(position)
        if pending:
            self._remember(pending.matches[0])
        if self._trace and position < len(self._pieces):
            self._trace.rewound(position, self._checker, None)
        self._give_up_at(position, cause)

    def release(self) -> tuple[list[Piece], tuple[Step, ...]]:
        """Returns what has become safe to send since the last call, and its trace."""
        checker, sent, is_over = self._checker, self._sent, bool(self.finish_reason)
        count = len(self._pieces) if is_over else checker.safe_to_send(self._transcript.settled)
        self._sent = count = max(count, sent)
        pieces = self._pieces[sent:count]
        if is_over:  # a stop string or a halt may cut into a piece
            whole = "".join(piece.text for piece in pieces)
            text = checker.text[checker.boundaries[sent].chars : self._end]
            if len(text) < len(whole):
                last = pieces.pop()
                pieces.append(last._replace(text=last.text[: len(text) - len(whole)]))
            elif len(text) > len(whole):
                pieces.append(Piece(text[len(whole) :], self.part))
        if not self._trace:
            return pieces, ()
        has_end = is_over and not (self.part == "reasoning" and self.finish_reason == "stop")
        steps = self._trace.steps(
            sent, count + has_end, checker, self.text, self._choices.vocabulary.pieces
        )
        for step in steps:
            step.in_thought, step.vocabulary = self.part == "reasoning", self._choices.vocabulary
        for step in steps[-1:] if is_over else ():
            step.required = self._found
        return pieces, steps

    def _begin(self, top: Top | None) -> None:
        self._fits = True
        if top is not None:
            self._transcript.forks[len(self._pieces)].top = top

    def _go_on(self) -> bool:
        """After a rewind, writes what can be written here. Returns whether there was none."""
        transcript = self._transcript
        if self._fits and not transcript.dictated:
            return not self.finish_reason
        while not (self.finish_reason or self._pending):
            fork = transcript.forks[position := len(transcript)]
            if due := transcript.owed(position):
                self._dictate(due)
            elif not self.extent.has_room(position):
                self._wind_up("length")
            elif self._unknown_position() is not None:
                return False
            elif not (fork.forbidden or (fork.lowered and fork.top)):
                break
            elif self._policy.is_exhausted():
                self.give_up(OUT_OF_TRIES)
            elif piece := self._choices.draw(position):
                self._reason = "stop"
                self._try(piece, is_drawn=True)
            elif self._deadline is not None and self._required.missing(position):
                self._wind_up("stop")
            elif self._choices.is_spent:
                self.give_up(OUT_OF_TRIES)
            else:
                break
        if not (self.finish_reason or self._pending):
            self.stalls += 1
            self._choices.is_spent |= self.stalls >= MAX_STALLS
            if self.stalls > 2 * MAX_STALLS:  # replacements can undo each other without the policy
                self.give_up(OUT_OF_TRIES)
        return False

    def _unknown_position(self) -> int | None:
        """Returns the last position whose alternatives are needed now, but are not known."""
        forks, positions = self._transcript.forks, [len(self._pieces)] * self.is_stuck
        if self._pending:  # the policy weighs each of a match's tokens
            match = self._pending.matches[0]
            first, last = self._first_piece(match), self._checker.piece_at(match.end - 1)
            positions = [*range(first, min(last + 1, len(self._pieces), first + _MOST_FETCHED))]
        unknown = (position for position in positions if forks[position].top is None)
        return max(unknown, default=None) if self._plan.draws_here else None

    def _first_piece(self, match: Match) -> int:
        return max(self._checker.piece_at(match.start), self._transcript.settled)

    def _dictate(self, due: bytes) -> None:
        text = due.removesuffix(END).decode()
        owed = END if text and due.endswith(END) else b""
        self._try(Piece(text, self.part, tokens_in(text)), is_dictated=True, owed=owed)

    def _wind_up(self, reason: FinishReason) -> None:
        """Ends the text, if need be with what is required."""
        self._reason = reason
        self.is_full = not self.extent.has_room(len(self._pieces))
        if debt := self._last_resort():
            self._last_resorts += 1
            self.notices.append(notices.WRITTEN_IN)
            self._transcript.dictated = debt.encode() + END
        else:
            self._try(Piece("", self.part, 0))

    def _last_resort(self) -> str:
        if self._last_resorts >= _LAST_RESORTS:
            return ""
        return self._required.last_resort(len(self._pieces), self.text, self._last_resorts)

    def _bring_in_required(self, piece: Piece) -> bool:
        """Writes a missing phrase in a piece's place, if it fits there or time is up."""
        room = min(self.extent.room, self._deadline or self.extent.room) - self.tokens
        if (debt := self._last_resort()) and room <= tokens_in(debt):
            self._wind_up("length" if self.extent.room - self.tokens <= tokens_in(debt) else "stop")
        elif not self._transcript.forks[len(self._pieces)].forbidden:
            phrase = self._required.favoured(piece, len(self._pieces), room, self.text)
            self._transcript.dictated = phrase.encode()
        return bool(self._transcript.dictated)

    def _try(
        self, piece: Piece, *, is_drawn: bool = False, is_dictated: bool = False, owed: bytes = b""
    ) -> None:
        """Keeps a piece, or goes back to where another can be drawn, or ends. "" is the end."""
        transcript, policy, checker = self._transcript, self._policy, self._checker
        position, strict, is_end = len(transcript), policy.is_strict(), not piece.text
        token = self._choices.vocabulary.id_of(piece.text)
        if self._trace:
            odds = () if is_dictated else self._choices.odds(position, piece.text)
            self._trace.drawn(position, token, odds, is_changed=is_drawn, is_dictated=is_dictated)
        transcript.push(Proposal(token, 0, None, False, None, (), is_end, 0, (), is_dictated, owed))
        self._pieces.append(piece)
        self.extent.counts.append(self.tokens + piece.tokens)
        verdict = self._check(piece, strict)
        # A drawn token that ends in a banned word would take a request to show that it stays one.
        if is_drawn and not (verdict.matches or is_end or checker.last.clean or self._plan.writes):
            return self._go_back(Rewind(position))
        judged = _Judged(verdict, [*verdict.matches, *policy.hasty_matches()], strict)
        if judged.matches and judged.matches[0].entry.effect.is_ban:
            self._pending = judged
            if self._unknown_position() is not None:
                self._fits = False
                return None
            self._pending = None
        return self._conclude(judged)

    def _conclude(self, judged: _Judged) -> None:
        verdict, matches, strict = judged
        if self._deal_with(matches, verdict, strict):
            return
        if verdict.end is None:
            self._settle(self._policy.after_clean_token(strict), strict)
        else:
            self._stop(verdict, self._reason, self._sent)

    def _check(self, piece: Piece, strict: bool) -> Verdict:
        count, data, is_last = len(self._pieces), piece.text.encode(), not piece.text
        may_stop = self.extent.counts[-2] >= self._plan.options.min_tokens
        if self._required:
            self._required.consume(data, is_last=is_last)
            may_stop &= self._required.may_stop(count)
        also = self._watched(strict)
        if self._matcher.characters.bias and not strict:
            also = partial(self._with_thinned_characters, also)
        return self._checker.consume(
            data, is_last=is_last, may_stop=may_stop, strict=strict, also=also
        )

    def _with_thinned_characters(
        self, others: MoreScans | None, text: str, offset: int
    ) -> Iterator[Scan]:
        yield thinned_characters(self._matcher, text, self._checker.boundaries[-2].chars)
        if others:
            yield from others(text, offset)

    def _settle(self, position: int, strict: bool) -> None:
        transcript = self._transcript
        if not (self._plan.draws_here or strict):
            position = self._policy.last_clean(min(position, len(transcript) - _HELD_FOR_REDRAWS))
        if position > transcript.settled:
            transcript.settle(position)
            self.stalls, self._choices.is_spent = 0, False

    def _decide(self, match: Match, strict: bool) -> Rewind | None:
        self._choices.furthest = self._first_piece(match)
        return super()._decide(match, strict)

    def _why_it_gives_up(self) -> Notice:
        return OUT_OF_TRIES

    def _finish(self, reason: FinishReason, kept: int, *, is_cut: bool = False) -> None:
        super()._finish(reason, kept, is_cut=is_cut)
        if self._policy.soft_budget_spent:
            self.notices.append(SOFT_BUDGET)

    def _drop(self, position: int) -> None:
        super()._drop(position)
        self._fits = False
        del self._pieces[position:], self.extent.counts[position + 1 :]
