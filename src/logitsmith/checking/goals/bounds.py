"""What the goals of `count` have in common: two bounds, on the answer or on each of its blocks."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from logitsmith.api import notices
from logitsmith.checking.disclosure import is_visible
from logitsmith.checking.goals.goal import Goal, Shortfall
from logitsmith.checking.goals.reply import ReplySoFar
from logitsmith.checking.match import Entry, Match
from logitsmith.text.outline import Block, Origin, Outline, Stretch

_NOT_BLOCKS = ("lead", "mark", "code")  # a block that has only these needs no minimum


class Bounds(NamedTuple):
    """A `count` rule.

    Attributes:
        counted: What it counts, as in "words" or "of 'cat'".
        per: The kind of block that it is for, or None for the whole answer.
        entry: Its text says all that, as in "at most 60 words".
    """

    counted: str
    least: int
    most: float
    per: Block | None
    entry: Entry

    def phrase(self, limit: str, amount: float) -> str:
        """Returns one bound in words. `limit` is "at least" or "at most"."""
        each = f" in each {self.per}" if self.per else ""
        counted = self.counted.removesuffix("s") if amount == 1 else self.counted
        return f"{limit} {amount:,} {counted}{each}"


class Counted(NamedTuple):
    """A block, or the whole answer. Its places count from the answer's origin.

    Attributes:
        last: Its last stretch so far.
        following: The stretch after it, unless it is still open.
    """

    origin: Origin
    last: Stretch
    following: Stretch | None


class BoundedGoal(Goal, ABC):
    """Keeps to the minimum. A block that ends too early has that end drawn again."""

    def __init__(self, bounds: Bounds, reply: ReplySoFar) -> None:
        self.shapes = not reply.has_format
        self.paddable = bounds.entry if bounds.least else None
        self._bounds = bounds
        self._reply = reply

    @abstractmethod
    def amount_in(self, block: Counted) -> int:
        """Returns how much of what is counted a block has."""

    def shortfall(self, count: int) -> Shortfall | None:
        if not (self._bounds.least and self.shapes):
            return None
        blocks = list(self._changed_blocks())  # an earlier one that was short has been banned
        if not any(map(self._is_short, blocks)):
            return None
        return self._lack(
            "" if self._bounds.per else f" So far it has {self.amount_in(blocks[0])}."
        )

    def banned(self) -> Sequence[Match]:
        if not (self._bounds.per and self._bounds.least):
            return ()
        origin = self._reply.origin
        entry = self._bounds.entry
        entry = entry._replace(effect=entry.effect.with_odds(0))
        for block in self._changed_blocks():
            if block.following and self._is_short(block):
                start = origin + block.last.end - (self._bounds.per == "sentence")
                end = origin + block.following.start
                self._reply.begin_overtime(self._reply.checker.count - 1)
                return [Match(start, max(end, start + 1), entry, certain=True, is_surplus=True)]
        return ()

    def hold(self) -> float:
        if not (self._bounds.per and self._bounds.least and self._is_short(self._open_block())):
            return math.inf
        outline = self._reply.outline
        return self._reply.origin + len(
            outline.text[: outline.last.end].rstrip(".!?…。！？\"”’')*")
        )

    def _lack(self, detail: str = "") -> Shortfall:
        return self._fault(self._bounds.phrase("at least", self._bounds.least), detail)

    def _too_many(self) -> Shortfall:
        return self._fault(self._bounds.phrase("at most", self._bounds.most))._replace(
            is_excess=True
        )

    def _fault(self, bound: str, detail: str = "") -> Shortfall:
        entry = self._bounds.entry
        notice = notices.of_unmet(bound if is_visible(entry) else "[withheld]", entry.origin)
        return Shortfall(bound, notice, f"Your whole answer must have {bound}.{detail}", entry)

    def _is_short(self, block: Counted) -> bool:
        if self._bounds.per:
            outline = self._reply.outline
            own = outline.stretches[outline.index_at(block.origin.start + 1) :]
            if all(one.kind in _NOT_BLOCKS for one in own if one.end <= block.last.end):
                return False
        return self.amount_in(block) < self._bounds.least

    def _open_block(self) -> Counted:
        last = self._reply.outline.last
        return Counted(last.origin_of(self._bounds.per), last, None)

    def _changed_blocks(self) -> Iterator[Counted]:
        """Yields those that the last piece has added to, or ended."""
        checker = self._reply.checker
        return self._blocks(
            since=checker.length_after(max(checker.count - 1, 0)) - self._reply.origin
        )

    def _blocks(self, since: int) -> Iterator[Counted]:
        """Yields the blocks that were still open at a place in the answer, or began after it."""
        if self._bounds.per:
            yield from _closed_blocks(self._reply.outline, self._bounds.per, since)
        yield self._open_block()


def _closed_blocks(outline: Outline, per: Block, since: int) -> Iterator[Counted]:
    stretches = outline.stretches
    for index in range(max(outline.index_at(since), 1), len(stretches)):
        last, following = stretches[index - 1 : index + 1]
        if following.start >= since and following.origin_of(per) != last.origin_of(per):
            yield Counted(last.origin_of(per), last, following)
