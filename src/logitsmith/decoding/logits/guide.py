"""What a reply's structure asks for at a position: a marker, a grammar, or the thought's end."""

from collections.abc import Iterator, Sequence

from logitsmith.arrays import NO_IDS, Ids, Mask
from logitsmith.checking.checker import Checker
from logitsmith.decoding.logits.json_tokens import overlong
from logitsmith.decoding.logits.markers import Onward
from logitsmith.decoding.logits.plan import Plan
from logitsmith.decoding.logits.wanted import tokens_for
from logitsmith.decoding.sequence import Transcript
from logitsmith.grammar.grammar import Grammar

_NO_MARKER = Onward(NO_IDS, is_forced=False)


class Guide:
    """Answers for any position of one reply, up to the one where the next token is drawn."""

    def __init__(self, plan: Plan, transcript: Transcript, checker: Checker, room: int) -> None:
        """`room` is how many tokens the reply may have."""
        self._budget = plan.turn.budget
        if plan.wanted and plan.layout.closer:  # the thought must leave room for what is required
            needed = tokens_for(plan.wanted)
            closing = len(plan.markers.spell(plan.layout.closer))
            self._budget = min(self._budget, max(room - closing - 2 * needed, 0))
        self.boundaries = checker.boundaries
        self._plan, self._transcript, self._checker = plan, transcript, checker
        self._for_answer = plan.grammar and plan.grammar.copy()
        self._for_calls = plan.turn.calls.grammar.copy() if plan.turn.calls else None
        self._is_plain, self._is_raw = plan.layout.is_plain, plan.turn.raw_markers is not None

    def onward(self, position: int) -> Onward:
        """Returns the tokens that would spell a marker there."""
        if self._is_plain:
            return _NO_MARKER
        chars, pending, place, *_ = self.boundaries[position]
        held = self._checker.text[place.hold : chars].encode() + pending
        is_first = place.start == place.hold
        follows_marker = position > 0 and self.boundaries[position - 1].place.number < place.number
        may_skip = follows_marker and place.start == chars
        return self._plan.markers.onward(place.state, held, is_first=is_first, may_skip=may_skip)

    def allowed(self, position: int) -> Mask | None:
        """Returns the tokens that the grammar allows there, or None if none is in force."""
        grammar = self._grammar(position)
        return grammar.allowed(*self._read_by_grammar(position)) if grammar else None

    def accepts(self, position: int, text: bytes) -> bool:
        """Whether the grammar, if one is in force, lets a text come there."""
        grammar = self._grammar(position)
        return not grammar or grammar.accepts(text, *self._read_by_grammar(position))

    def allowed_after(self, draft: list[int]) -> Mask | None:
        """As `allowed`, at the end of a draft that follows the reply."""
        grammar = self._grammar(position := len(self._transcript))
        return grammar.allowed_after(draft, *self._read_by_grammar(position)) if grammar else None

    def may_end(self, position: int) -> bool:
        """Whether the format lets the reply end there."""
        boundary = self.boundaries[position]
        if (allowed := self.allowed(position)) is not None:
            return bool(allowed[self._plan.vocabulary.ends].any())
        if (state := boundary.place.state).part:
            return not self.onward(position).is_forced
        return state.may_end and not boundary.held

    def is_end(self, position: int, token: int) -> bool:
        """Whether a token ends the reply there. Some families spell calls with an end token."""
        calls, in_call = self._plan.turn.calls, self.boundaries[position].place.state.in_call
        is_marker = calls and in_call and token in calls.markers
        return token in self._plan.vocabulary.end_ids and not is_marker

    def is_too_short(self, position: int) -> bool:
        """Whether the answer has fewer than `min_tokens` there."""
        least = self._plan.options.min_tokens
        return bool(least) and self._answer_tokens(position) < least

    def unwanted(self, position: int) -> Iterator[Ids]:
        """Yields groups of tokens that may come there only if no other can."""
        plan, (chars, _, place, *_, cursor) = self._plan, self.boundaries[position]
        if cursor:
            yield overlong(self._checker.text[place.start : chars], cursor, plan.vocabulary)
        if place.state.part == "reasoning" and self._transcript.forks[position].forbidden:
            yield plan.vocabulary.ends  # one may be what drew the closing tokens that were undone
        elif place.state.part == "answer":
            rules, is_empty = plan.parts["answer"].tokens, place.start == chars
            if self.is_too_short(position) or (is_empty and place.number and not self._is_raw):
                yield plan.vocabulary.ends
            elif position == 0 and rules.has_allow_list:
                yield rules.spared_ends

    def forced(self, position: int) -> Sequence[int]:
        """Returns the tokens that must come from there on, to close a thought."""
        if position and (rest := self._transcript.proposals[position - 1].then):
            return rest
        return self.closing(position) if position >= self._budget else ()

    def cuts_thought(self, position: int) -> bool:
        """Whether the budget closes the thought there, though the model would go on with it."""
        is_closing = position > 0 and self._transcript.proposals[position - 1].then
        return position >= self._budget and not is_closing and bool(self.closing(position))

    def lower_budget(self, position: int) -> None:
        """Has the thought closed at an earlier position."""
        self._budget = position

    def closing(self, position: int) -> Sequence[int]:
        """Returns the tokens that would close the thought there, if one is open."""
        chars, pending, place, *_ = self.boundaries[position]
        if place.state.part != "reasoning" or pending:
            return ()
        closer, held = self._plan.layout.closer, self._checker.text[place.hold : chars]
        begun = closer.lstrip("\n").removeprefix(held.lstrip("\n")) if held else closer
        return self._plan.markers.spell(begun)

    def has_spent_budget(self) -> bool:
        """Whether the thought was still open when its budget ran out."""
        budget, boundaries = self._budget, self.boundaries
        is_open = budget < len(boundaries) and boundaries[budget].place.state.part == "reasoning"
        is_closing = is_open and budget > 0 and self._transcript.proposals[budget - 1].then
        return is_open and not is_closing and bool(self._plan.layout.closer)

    def _grammar(self, position: int) -> Grammar | None:
        state = self.boundaries[position].place.state
        if state.part == "answer":
            return self._for_answer
        return self._for_calls if state.in_call else None

    def _read_by_grammar(self, position: int) -> tuple[list[int], int, bytes]:
        first, tokens = self._checker.first_piece(position), self._transcript.tokens
        chars, pending, *_ = self.boundaries[first]
        head = self._checker.text[self.boundaries[position].place.origin : chars].encode() + pending
        return tokens if position == len(tokens) else tokens[:position], first, head

    def _answer_tokens(self, position: int) -> int:
        if self._is_raw:
            return position
        in_answer = self.boundaries[position].place.state.part == "answer"
        return position - self._checker.first_piece(position) if in_answer else 0
