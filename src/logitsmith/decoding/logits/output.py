"""Turns released tokens into deltas, part by part, and in the end into the whole reply."""

import secrets
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from logitsmith.api import notices
from logitsmith.api.parts import PARTS, Part
from logitsmith.api.replies import Delta, FinishReason, Logprob, Reply, ToolCall
from logitsmith.checking.checker import Checker
from logitsmith.decoding.events import Release
from logitsmith.decoding.logits.drawn import DrawnSequence
from logitsmith.decoding.logits.plan import LocalPlan
from logitsmith.decoding.logprobs import screened
from logitsmith.decoding.screen import Screen
from logitsmith.formats.calls import calls_in


class _Span(NamedTuple):
    """The text of one part. The last that is sent has no end yet."""

    part: Part
    start: int
    end: int | None


class LocalOutput:
    """What one reply has sent. A call is sent only when it is whole."""

    def __init__(
        self, plan: LocalPlan, sequence: DrawnSequence, checker: Checker, screen: Screen
    ) -> None:
        self._sequence = sequence
        self._checker = checker
        self._screen = screen
        self._is_inline = plan.turn.returns_markers
        self._is_all_answer = plan.layout.is_plain
        self._has_logprobs = plan.options.alternatives is not None
        self._sent = 0  # tokens
        self._texts: dict[Part, list[str]] = {part: [] for part in PARTS}
        self._answer_tokens: list[int] = []
        self._answer_logprobs: list[Logprob] = []
        self._calls: list[ToolCall] = []
        self._sections_called = 0  # those up to the end of the last call that was sent

    def deltas(self, choice: int, release: Release) -> list[Delta]:
        """Returns a delta for each part that has news, and one for a halt's value."""
        checker = self._checker
        position = release.positions.start
        count = release.positions.stop
        self._sent = count
        first = checker.length_after(position)
        last = release.ending.length if release.ending else checker.length_after(count)
        if self._is_all_answer and not release.ending:
            delta = self._delta(choice, "answer", checker.text[first:last], release.positions)
            return [delta] if delta else []
        deltas = []
        for span in self._spans(checker.after(position).place.number, last):
            while position < count and _place_after(checker, position) <= span.start:
                position += 1  # it is a marker's
            begun = position
            while position < count and (
                span.end is None or checker.length_after(position) < span.end
            ):
                position += 1
            text = ""
            if span.part != "tools":
                text = checker.text[max(span.start, first) : span.end or last]
            if delta := self._delta(choice, span.part, text, range(begun, position)):
                deltas.append(delta)
        if release.ending and release.ending.parting_words:
            self._texts["answer"].append(release.ending.parting_words)
            deltas.append(Delta(choice, release.ending.parting_words, []))
        return deltas

    def reply(self, reason: FinishReason) -> Reply:
        """Returns all that was sent. Its only warning is that of a call that was cut."""
        return Reply(
            text="".join(self._texts["answer"]),
            finish_reason="tool_calls" if self._calls and reason == "stop" else reason,
            token_ids=self._answer_tokens,
            logprobs=self._answer_logprobs if self._has_logprobs else None,
            warnings=[notices.CALL_CUT] if reason != "stop" and self._has_open_call() else [],
            rewinds=0,
            reasoning="".join(self._texts["reasoning"]),
            tool_calls=self._calls,
            completion_tokens=self._sent,
            reasoning_tokens=self._reasoning_tokens(),
        )

    def _delta(self, choice: int, part: Part, text: str, positions: range) -> Delta | None:
        logprobs = list(self._logprobs(positions)) if self._has_logprobs else []
        ids = tuple(self._sequence.tokens[positions.start : positions.stop])
        calls = self._new_calls() if part == "tools" else ()
        self._texts[part].append(text)
        if part == "answer":
            self._answer_tokens += ids
            self._answer_logprobs += logprobs
        if not (text or logprobs or calls):
            return None
        return Delta(choice, text, logprobs, part=part, calls=calls, token_ids=ids)

    def _logprobs(self, positions: range) -> Iterator[Logprob]:
        for position in positions:
            logprob = self._sequence.proposals[position].logprob
            if logprob and logprob.top and self._screen:
                may_show = self._screen.filter_at(*self._checker.context_after(position))
                yield screened(logprob, may_show)
            elif logprob:
                yield logprob

    def _has_open_call(self) -> bool:
        checker = self._checker
        unsent = checker.last.place.calls_start
        if self._sections_called:
            unsent = checker.sections[self._sections_called - 1].end
        return checker.last.state.in_call and bool(checker.text[unsent:].strip())

    def _reasoning_tokens(self) -> int:
        """Counts the tokens that begin or end in the thought."""
        states = (self._checker.after(count).state for count in range(self._sent + 1))
        thinks = [state.part == "reasoning" for state in states]
        return sum(before or after for before, after in pairwise(thinks))

    def _spans(self, first: int, end: int) -> Iterator[_Span]:
        """Yields the parts from the `first` section up to the place `end`."""
        place = self._checker.last.place
        in_calls = place.state.in_call and place.calls_start < end
        if not self._is_inline:
            for section in self._checker.sections_until(end, first):
                is_last = section.end == end and not in_calls and self._is_open(section.start, end)
                has_text = section.start < section.end or is_last
                if section.state.part and not section.state.in_call and has_text:
                    yield _Span(section.state.part, section.start, None if is_last else section.end)
        elif not in_calls:
            yield _Span("answer", 0, None)
        elif place.calls_start:
            yield _Span("answer", 0, place.calls_start)
        if in_calls:
            yield _Span("tools", place.calls_start, None)

    def _is_open(self, start: int, end: int) -> bool:
        """Whether no marker has begun in what is sent after a section that reaches to `end`."""
        place = self._checker.after(self._sent).place
        return place.start == start and place.hold <= end

    def _new_calls(self) -> tuple[tuple[int, ToolCall], ...]:
        """Returns the calls that have become whole in what is sent, each with its index."""
        checker = self._checker
        unsent = checker.sections[self._sections_called : checker.after(self._sent).place.number]
        ends = [count for count, section in enumerate(unsent, 1) if section.state.finishes]
        whole = unsent[: max(ends, default=0)]
        self._sections_called += len(whole)
        known = len(self._calls)
        for name, arguments in calls_in(whole, checker.text):
            self._calls.append(ToolCall(name, arguments, f"call_{secrets.token_hex(12)}"))
        return tuple(enumerate(self._calls[known:], known))


def _place_after(checker: Checker, position: int) -> int:
    """Returns the place after the last character that a token has a share in."""
    boundary = checker.after(position + 1)
    return boundary.chars + bool(boundary.pending)
