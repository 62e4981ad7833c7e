"""The goal of a `count` of characters, words, sentences, lines, paragraphs or bullets."""

import math
import re
from collections.abc import Sequence
from itertools import islice

from logitsmith.checking.goals.bounds import BoundedGoal, Bounds, Counted
from logitsmith.checking.goals.goal import Excess, Quota
from logitsmith.checking.goals.reply import ReplySoFar
from logitsmith.text.outline import Stretch, Unit
from logitsmith.text.words import words_in

# With this much left, the next sentence may not fit. Of the other units it is the last one.
_NEAR = {"characters": 300, "words": 48}
_TOKENS_EACH = {
    "characters": 0.2,
    "words": 1,
    "sentences": 16,
    "lines": 12,
    "paragraphs": 48,
    "bullets": 16,
}
_OPENERS = {"lines": "\n", "paragraphs": "\n\n"}
_IN_LINES = ("lines", "paragraphs", "bullets")


class UnitCount(BoundedGoal):
    """`Goal` describes the methods."""

    def __init__(self, unit: Unit, bounds: Bounds, reply: ReplySoFar) -> None:
        super().__init__(bounds, reply)
        self._unit = unit

    def amount_in(self, block: Counted) -> int:
        return self._amount_until(block.last, block)

    def quota(self, count: int) -> Quota | None:
        """Only the units that begin with a line break can be helped along."""
        bounds = self._bounds
        if self._unit not in _IN_LINES or bounds.per or not bounds.least:
            return None
        missing = bounds.least - self.amount_in(self._open_block())
        if missing <= 0:
            return None
        return Quota(missing, bounds.entry, opener=_OPENERS.get(self._unit) or self._next_bullet())

    def room(self, count: int) -> float:
        bounds = self._bounds
        if bounds.per or bounds.most == math.inf:
            return math.inf
        left = bounds.most - self.amount_in(self._open_block())
        return (left - 4 if self._unit in _NEAR else left + 1) * _TOKENS_EACH[self._unit] // 1

    def excesses(self) -> Sequence[Excess]:
        if self._bounds.most == math.inf:
            return ()
        return [self._excess(block) for block in self._changed_blocks() if self._is_long(block)]

    def hold(self) -> float:
        """A block that grows too long is ended after its last sentence, or that one is reworded."""
        hold = super().hold()
        block = self._open_block()
        if not (self._bounds.per and self._is_near(block)):
            return hold
        outline = self._reply.outline
        before = outline.index_at(block.last.sentence.start + 1) - 1
        return min(hold, self._reply.origin + (outline.stretches[before].end if before >= 0 else 0))

    def is_near_limit(self) -> bool:
        return not self._bounds.per and self._is_near(self._open_block())

    def _is_near(self, block: Counted) -> bool:
        return self._bounds.most - self.amount_in(block) <= _NEAR.get(self._unit, 0)

    def _is_long(self, block: Counted) -> bool:
        if self._bounds.per:
            return self.amount_in(block) > self._bounds.most and not self._overflows_in_code(block)
        if self._unit == "characters":  # whitespace takes room in a field too
            return len(self._reply.outline.text) > self._bounds.most
        return self.amount_in(block) > self._bounds.most

    def _overflows_in_code(self, block: Counted) -> bool:
        outline = self._reply.outline
        index = min(outline.index_at(self._first_beyond(block) + 1), len(outline.stretches) - 1)
        return bool(outline.stretches[index].fence) or outline.stretches[index].kind == "code"

    def _amount_until(self, stretch: Stretch, block: Counted) -> int:
        return int(getattr(stretch.totals, self._unit) - getattr(block.origin.before, self._unit))

    def _excess(self, block: Counted) -> Excess:
        bounds = self._bounds
        origin = self._reply.origin
        start = self._first_beyond(block)
        return Excess(
            start=origin + start,
            end=origin + max(block.last.end, start + 1),
            entry=bounds.entry,
            fault=self._too_many(),
            block=bounds.per,
            block_start=origin + block.origin.start,
            is_in_lines=self._unit in _IN_LINES,
        )

    def _first_beyond(self, block: Counted) -> int:
        """Returns where the first unit begins for which a block has no room."""
        most = int(self._bounds.most)
        if self._unit == "characters":
            return block.origin.start + most
        outline = self._reply.outline
        index = outline.index_at(block.origin.start + 1)
        while self._amount_until(outline.stretches[index], block) <= most:
            index += 1
        stretch = outline.stretches[index]
        if self._unit == "sentences":
            return stretch.sentence.start
        if self._unit != "words":
            return stretch.start
        words = list(words_in(outline.text, stretch.start, stretch.end))
        return next(islice(reversed(words), self._amount_until(stretch, block) - most - 1, None))[0]

    def _next_bullet(self) -> str:
        """Returns the marker that the answer's list would go on with, on a line of its own."""
        stretches = self._reply.outline.stretches
        last = next((one.bullet for one in reversed(stretches) if one.bullet), "- ")
        marker = re.sub(r"\d+", lambda number: str(int(number[0]) + 1), last)
        return f"\n{marker}" if self._reply.outline.last.bullet else f"\n\n{marker}"
