"""What a goal may read of its reply."""

from collections.abc import Callable

from logitsmith.checking.checker import Checker
from logitsmith.text.outline import Outline


class ReplySoFar:
    """Goals judge the answer as it is returned, so without what the client wrote of it.

    Attributes:
        checker: Has the reply's text, and its state after each piece.
        answer_tokens: Returns how many tokens the answer has after so many pieces.
        given: How much of the checker's prefill is the client's. The rest has been sent before.
        has_format: Whether the answer is JSON or has a grammar, so that it cannot be reshaped.
        may_call: Whether a tool call may yet follow the answer.
        overtime: Set to a number of pieces, once a goal has kept the model from ending there.
    """

    def __init__(
        self,
        checker: Checker,
        answer_tokens: Callable[[int], int] = lambda count: 0,
        *,
        given: int | None = None,
        has_format: bool = False,
        may_call: bool = False,
    ) -> None:
        self.checker = checker
        self.answer_tokens = answer_tokens
        self.given = len(checker.prefill) if given is None else given
        self.has_format = has_format
        self.overtime: int | None = None
        self.may_call = may_call
        self._outline = Outline(checker.prefill[: self.given] if self.is_continued else "")

    def answer(self, count: int) -> str:
        """Returns the answer's text after so many pieces, with any prefill."""
        return self.checker.answer_until(self.checker.after(count).place.hold)

    @property
    def span(self) -> tuple[int, int]:
        """Where the returned answer stands in the checker's text, up to now."""
        checker = self.checker
        place = checker.last.place
        start = None
        end = place.hold
        for section in checker.sections_until(place.hold):
            if section.state.part == "reasoning":
                start = None
            elif section.state.part == "answer":
                start = section.start if start is None else start
                end = section.end
        if start is None:
            return place.hold, place.hold
        return min(max(start, self.given), end), end

    @property
    def origin(self) -> int:
        """Where it begins."""
        return self.span[0]

    @property
    def is_continued(self) -> bool:
        """Whether the client has begun the answer."""
        return self.given > 0 and self.checker.after(0).state.part == "answer"

    @property
    def is_answering(self) -> bool:
        return self.checker.last.state.part == "answer"

    @property
    def outline(self) -> Outline:
        """That of the returned answer. Its places count from the `origin`."""
        start, end = self.span
        self._outline.read(self.checker.text[start:end])
        return self._outline

    def begin_overtime(self, count: int) -> None:
        self.overtime = count if self.overtime is None else min(self.overtime, count)
