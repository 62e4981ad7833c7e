"""The goals of `min_tokens` and `max_tokens`."""

from logitsmith.api.replies import FinishReason
from logitsmith.checking.goals.goal import Goal
from logitsmith.checking.goals.reply import ReplySoFar


class MinTokens(Goal):
    """The answer does not end, by itself or at a stop string, before it has so many tokens."""

    def __init__(self, least: int, reply: ReplySoFar) -> None:
        self._least = least
        self._answer_tokens = reply.answer_tokens

    def may_end(self, count: int) -> bool:
        return self._answer_tokens(count) >= self._least

    def may_stop(self, count: int) -> bool:
        return self.may_end(count - 1)


class MaxTokens(Goal):
    """The reply ends with a certain token. It is for sources whose every piece is one token."""

    def __init__(self, most: int, reply: ReplySoFar) -> None:
        self._most = most

    def must_end(self, count: int) -> FinishReason | None:
        return None if self._most else "length"

    def ends_with(self, count: int) -> FinishReason | None:
        return "length" if count >= self._most else None
