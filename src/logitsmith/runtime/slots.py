"""The engine's caches: what each holds, and which one a task should get."""

from dataclasses import dataclass

import numpy as np

from logitsmith.arrays import Ids
from logitsmith.engines.engine import Engine, Feed
from logitsmith.runtime.job import Job, Task


@dataclass(eq=False, slots=True)
class Slot:
    index: int
    buffer: Ids
    length: int = 0
    last_used: int = 0
    work: tuple[Job, Task] | None = None

    @property
    def tokens(self) -> Ids:
        return self.buffer[: self.length]


class Slots:
    """A finished task's cache stays, so that a later prompt with the same start can use it."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._clock = 0
        self.all = [Slot(n, np.empty(engine.context, np.intp)) for n in range(engine.slots)]

    def busy(self) -> list[tuple[Slot, Job, Task]]:
        return [(slot, *slot.work) for slot in self.all if slot.work]

    def has_room(self) -> bool:
        return any(slot.work is None for slot in self.all)

    def cached(self, tokens: Ids) -> int:
        return max(common_length(slot.tokens, tokens) for slot in self.all)

    def assign(self, job: Job, task: Task) -> Slot:
        """A free slot, filled with as much of the task's tokens as any slot has read."""
        reusable = task.tokens[: task.wanted]
        shared = {slot: common_length(slot.tokens, reusable) for slot in self.all}
        free = [slot for slot in self.all if slot.work is None]
        source = max([*free, *self.all], key=shared.__getitem__)
        # Go on in the source itself, unless that would throw away most of another conversation.
        in_place = source.work is None and 0 < source.length <= 2 * shared[source]
        slot = source if in_place else min(free, key=lambda slot: slot.last_used)
        if shared[source] > shared[slot]:
            self._engine.copy(source.index, slot.index)
            slot.buffer[: source.length] = source.tokens
            slot.length = source.length
        self.crop(slot, shared[source])
        self._clock += 1
        slot.work, slot.last_used = (job, task), self._clock
        return slot

    def crop(self, slot: Slot, length: int) -> None:
        if length < slot.length:
            if self._engine.crop(slot.index, length):
                slot.length = length
            else:  # a recurrent state cannot go back; the prefix will be read again
                self.clear(slot)

    def clear(self, slot: Slot) -> None:
        self._engine.crop(slot.index, 0)
        slot.length = 0

    def record(self, feed: Feed) -> None:
        slot = self.all[feed.slot]
        slot.length = feed.start + len(feed.tokens)
        slot.buffer[feed.start : slot.length] = feed.tokens


def common_length(first: Ids, second: Ids) -> int:
    length = min(len(first), len(second))
    differences = np.flatnonzero(first[:length] != second[:length])
    return int(differences[0]) if len(differences) else length
