"""What a reply's structure asks for at a position: a marker, a grammar, or the thought's end."""

from collections.abc import Iterator, Sequence

import numpy as np

from logitsmith.arrays import NO_IDS, Ids, Mask
from logitsmith.checking.checker import Checker
from logitsmith.decoding.logits.drawn import DrawnSequence
from logitsmith.decoding.logits.json_tokens import overlong
from logitsmith.decoding.logits.markers import Onward
from logitsmith.decoding.logits.plan import LocalPlan
from logitsmith.decoding.sequence import Fork
from logitsmith.grammar.grammar import Grammar
from logitsmith.grammar.parallel import ParallelMasks

_NO_MARKER = Onward(NO_IDS, is_forced=False)


class Guide:
    """Answers for any position of one reply, up to the one where the next token is drawn."""

    def __init__(
        self, plan: LocalPlan, sequence: DrawnSequence, checker: Checker, room: int
    ) -> None:
        """`room` is how many tokens the reply may have."""
        self.room = room
        self._plan = plan
        self._sequence = sequence
        self._checker = checker
        self._budget = plan.turn.budget
        if plan.tokens_for_debts and plan.layout.closer:  # the thought must leave room for those
            closing = len(plan.markers.spell(plan.layout.closer))
            self._budget = min(self._budget, max(room - closing - 2 * plan.tokens_for_debts, 0))
        self._for_answer = plan.grammar.copy() if plan.grammar else None
        self._for_calls = plan.turn.calls.grammar.copy() if plan.turn.calls else None
        self._prepared: tuple[Fork, Mask] | None = None
        self._is_plain = plan.layout.is_plain
        self._is_raw = plan.turn.raw_markers is not None

    def onward(self, position: int) -> Onward:
        """Returns the tokens that would spell a marker there."""
        if self._is_plain:
            return _NO_MARKER
        checker = self._checker
        boundary = checker.after(position)
        place = boundary.place
        held = checker.text[place.hold : boundary.chars].encode() + boundary.pending
        is_first = place.start == place.hold
        follows_marker = position > 0 and checker.after(position - 1).place.number < place.number
        may_skip = follows_marker and place.start == boundary.chars
        return self._plan.markers.onward(place.state, held, is_first=is_first, may_skip=may_skip)

    def allowed(self, position: int) -> Mask | None:
        """Returns the tokens that the grammar allows there, or None if none is in force."""
        if self._prepared and self._prepared[0] is self._sequence.forks.get(position):
            _, mask = self._prepared
            self._prepared = None  # the caller may edit it
            return mask
        grammar = self._grammar(position)
        return grammar.allowed(*self._read_by_grammar(position)) if grammar else None

    def ask_mask(self, masks: ParallelMasks) -> None:
        """Has `allowed` worked out for the next token, while the engine is busy with its logits."""
        position = len(self._sequence)
        fork = self._sequence.forks[position]

        def receive(mask: Mask) -> None:
            self._prepared = (fork, mask)

        if grammar := self._grammar(position):
            grammar.ask_allowed(masks, receive, *self._read_by_grammar(position))

    def accepts(self, position: int, text: bytes) -> bool:
        """Whether the grammar, if one is in force, lets a text come there."""
        grammar = self._grammar(position)
        text = self.as_drawn(position, text)
        return not grammar or grammar.accepts(text, *self._read_by_grammar(position))

    def as_drawn(self, position: int, text: bytes) -> bytes:
        """Returns a text with the space that its tokens must have, if the prompt lacks that."""
        return b" " + text if position == 0 and self._plan.turn.lacks_space else text

    def allowed_after(self, draft: list[int]) -> Mask | None:
        """As `allowed`, at the end of a draft that follows the reply."""
        position = len(self._sequence)
        grammar = self._grammar(position)
        return grammar.allowed_after(draft, *self._read_by_grammar(position)) if grammar else None

    def may_end(self, position: int) -> bool:
        """Whether the format lets the reply end there."""
        allowed = self.allowed(position)
        if allowed is not None:
            return bool(allowed[self._plan.vocabulary.ends].any())
        boundary = self._checker.after(position)
        if boundary.state.part:
            return not self.onward(position).is_forced
        return boundary.state.may_end and not boundary.may_be_in_marker

    def is_end(self, position: int, token: int) -> bool:
        """Whether a token ends the reply there. Some families spell calls with an end token."""
        if token not in self._plan.vocabulary.end_ids:
            return False
        calls = self._plan.turn.calls
        return not (
            calls and self._checker.after(position).state.in_call and token in calls.markers
        )

    def unwanted(self, position: int) -> Iterator[Ids]:
        """Yields groups of tokens that may come there only if no other can."""
        plan = self._plan
        boundary = self._checker.after(position)
        place = boundary.place
        if boundary.chars == len(plan.turn.prefill) and not self._sequence.unwritten(position):
            yield from self._unwanted_after_prefill(position)
        if place.state.json and boundary.cursor:
            text = self._checker.text[place.start : boundary.chars]
            yield overlong(text, boundary.cursor, plan.vocabulary)
        if place.state.part == "reasoning" and self._sequence.forks[position].forbidden:
            yield plan.vocabulary.ends  # one may be what drew the closing tokens that were undone
        elif place.state.part == "answer":
            rules = plan.parts["answer"].tokens
            if place.start == boundary.chars and place.number and not self._is_raw:
                yield plan.vocabulary.ends  # a thought is followed by an answer
            elif position == 0 and rules.has_allow_list:
                yield rules.spared_ends

    def forced(self, position: int) -> Sequence[int]:
        """Returns the tokens that must come from there on, to close a thought."""
        if self._is_plain:
            return ()
        if rest := self._closing_rest(position):
            return rest
        return self.closing(position) if position >= self._budget else ()

    def cuts_thought(self, position: int) -> bool:
        """Whether the budget closes the thought there, though the model would go on with it."""
        if self._is_plain or position < self._budget or self._closing_rest(position):
            return False
        return bool(self.closing(position))

    def lower_budget(self, position: int) -> None:
        """Has the thought closed at an earlier position."""
        self._budget = position

    def closing(self, position: int) -> Sequence[int]:
        """Returns the tokens that would close the thought there, if one is open."""
        boundary = self._checker.after(position)
        if boundary.state.part != "reasoning" or boundary.pending:
            return ()
        closer = self._plan.layout.closer
        if held := self._checker.text[boundary.place.hold : boundary.chars]:
            closer = closer.lstrip("\n").removeprefix(held.lstrip("\n"))
        return self._plan.markers.spell(closer)

    def has_spent_budget(self) -> bool:
        """Whether the thought was still open when its budget ran out."""
        budget = self._budget
        if budget > len(self._sequence) or not self._plan.layout.closer:
            return False
        is_open = self._checker.after(budget).state.part == "reasoning"
        return is_open and not self._closing_rest(budget)

    def answer_tokens(self, position: int) -> int:
        """Returns how many tokens the answer has there."""
        if self._is_raw:
            return position
        if self._checker.after(position).state.part != "answer":
            return 0
        return position - self._checker.first_piece(position)

    def _unwanted_after_prefill(self, position: int) -> Iterator[Ids]:
        """After a prefill's last space comes a word, and no second space."""
        turn = self._plan.turn
        vocabulary = self._plan.vocabulary
        spaced = vocabulary.starting_with(b" ")
        if position == 0 and turn.lacks_space:
            yield np.setdiff1d(np.arange(len(vocabulary)), np.append(spaced, vocabulary.ends))
        elif turn.prefill.endswith(" ") and turn.prefill[-2:-1].strip():
            yield spaced

    def _closing_rest(self, position: int) -> Sequence[int]:
        return self._sequence.proposals[position - 1].closing_rest if position else ()

    def _grammar(self, position: int) -> Grammar | None:
        state = self._checker.after(position).state
        if state.part == "answer":
            return self._for_answer
        return self._for_calls if state.in_call else None

    def _read_by_grammar(self, position: int) -> tuple[list[int], int, bytes]:
        """Returns the tokens up to there, the first that the grammar is for, and its head."""
        checker = self._checker
        first = checker.first_piece(position)
        begun = checker.after(first)
        origin = checker.after(position).place.origin
        head = checker.text[origin : begun.chars].encode() + begun.pending
        if first == 0 and self._plan.turn.lacks_space:  # the first token has that space
            head = head.removesuffix(b" ")
        tokens = self._sequence.tokens
        return tokens if position == len(tokens) else tokens[:position], first, head
