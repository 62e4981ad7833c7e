"""Turns settled tokens into deltas, part by part, and in the end into the whole reply."""

import secrets
from collections.abc import Iterator

from logitsmith.api import notices
from logitsmith.api.parts import PARTS, Part
from logitsmith.api.replies import Delta, FinishReason, Reply, ToolCall
from logitsmith.checking.checker import Checker
from logitsmith.decoding.logits.layout import Turn
from logitsmith.decoding.sequence import Proposal, Transcript
from logitsmith.formats.calls import calls_in


class Outbox:
    """What one reply has sent. A call is sent only when it is whole.

    Attributes:
        sent: How many tokens.
    """

    def __init__(self, turn: Turn, transcript: Transcript, checker: Checker) -> None:
        self.sent = 0
        self._transcript, self._checker, self._given = transcript, checker, len(turn.prefill)
        self._is_inline = turn.is_inline or turn.raw_markers is not None
        self._texts: dict[Part, list[str]] = {part: [] for part in PARTS}
        self._answer: list[Proposal] = []
        self._calls: list[ToolCall] = []
        self._sections_called = 0  # those up to the end of the last call that was sent

    def offset(self) -> int:
        """Returns where the next token will begin in the returned text of its part."""
        last = self._checker.last
        origin = 0 if self._is_inline and not last.place.state.in_call else last.place.origin
        return last.chars - max(origin, self._given)

    def release(self, choice: int, count: int, end: int | None) -> list[Delta]:
        """Sends the tokens up to `count`. If the reply is over, `end` is where its text ends."""
        boundaries, proposals, deltas = self._checker.boundaries, self._transcript.proposals, []
        position, first, self.sent = self.sent, boundaries[self.sent].chars, count
        last = boundaries[count].chars if end is None else end
        for part, start, stop in self._spans(boundaries[position].place.number, last):
            while position < count and _after(self._checker, position) <= start:
                position += 1  # a marker's
            begun = position
            while position < count and (stop is None or boundaries[position].chars < stop):
                position += 1
            text = "" if part == "tools" else self._checker.text[max(start, first) : stop or last]
            logprobs = [p.logprob for p in proposals[begun:position] if p.logprob]
            calls = self._new_calls(boundaries[count].place.number) if part == "tools" else ()
            self._texts[part].append(text)
            self._answer += proposals[begun:position] if part == "answer" else ()
            if text or logprobs or calls:
                ids = tuple(self._transcript.tokens[begun:position])
                deltas.append(Delta(choice, text, logprobs, part=part, calls=calls, token_ids=ids))
        return deltas

    def append(self, choice: int, text: str) -> Delta:
        """Sends a text that has no tokens, as the end of the answer."""
        self._texts["answer"].append(text)
        return Delta(choice, text, [])

    def reply(self, reason: FinishReason, *, with_logprobs: bool) -> Reply:
        """Returns all that was sent. Its only warning is that of a call that was cut."""
        checker, answer, called = self._checker, self._answer, self._sections_called
        unsent = checker.sections[called - 1].end if called else checker.last.place.calls_start
        is_cut = (
            reason != "stop" and checker.last.place.state.in_call and checker.text[unsent:].strip()
        )
        boundaries = checker.boundaries[: self.sent + 1]
        thinks = [boundary.place.state.part == "reasoning" for boundary in boundaries]
        return Reply(
            "".join(self._texts["answer"]),
            "tool_calls" if self._calls and reason == "stop" else reason,
            [proposal.token for proposal in answer],
            [p.logprob for p in answer if p.logprob] if with_logprobs else None,
            [notices.CALL_CUT] if is_cut else [],
            rewinds=0,
            reasoning="".join(self._texts["reasoning"]),
            tool_calls=self._calls,
            completion_tokens=self.sent,
            reasoning_tokens=sum(map(max, thinks, thinks[1:])),
        )

    def _spans(self, first: int, end: int) -> Iterator[tuple[Part, int, int | None]]:
        """Yields the parts from the `first` section up to `end`. The last one has no end yet."""
        place = self._checker.last.place
        in_calls = place.state.in_call and place.calls_start < end
        if self._is_inline:
            if place.calls_start or not in_calls:
                yield "answer", 0, place.calls_start if in_calls else None
        else:
            for state, start, stop, _ in self._checker.sections_until(end, first):
                is_last = stop == end and not in_calls and self._is_open_at(start, end)
                if state.part and not state.in_call and (start < stop or is_last):
                    yield state.part, start, None if is_last else stop
        if in_calls:
            yield "tools", place.calls_start, None

    def _is_open_at(self, start: int, end: int) -> bool:
        """Whether no marker has begun in what is sent after a section that reaches to `end`."""
        place = self._checker.boundaries[self.sent].place
        return place.start == start and place.hold <= end

    def _new_calls(self, sections: int) -> tuple[tuple[int, ToolCall], ...]:
        """Returns the unsent calls that are whole within the first so many sections."""
        unsent, known = self._checker.sections[self._sections_called : sections], len(self._calls)
        ends = [count for count, section in enumerate(unsent, 1) if section.state.finishes]
        self._sections_called += max(ends, default=0)
        for name, arguments in calls_in(unsent[: max(ends, default=0)], self._checker.text):
            self._calls.append(ToolCall(name, arguments, f"call_{secrets.token_hex(12)}"))
        return tuple(enumerate(self._calls[known:], known))


def _after(checker: Checker, position: int) -> int:
    """Returns the place after the last character that a token has a share in."""
    boundary = checker.boundaries[position + 1]
    return boundary.chars + bool(boundary.pending)
