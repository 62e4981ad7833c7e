"""Which slot a task gets, and how that slot comes to hold the start of its tokens."""

import numpy as np

from logitsmith.arrays import Ids
from logitsmith.backends.local import checkpoints
from logitsmith.backends.local.host_cache import WORTH_LOADING, HostCache
from logitsmith.backends.local.job import LocalJob, Task
from logitsmith.backends.local.prefixes import Prefix, Slot
from logitsmith.engines.engine import Engine, Feed

_WORTH_SAVING = 128  # tokens that would be lost


class Slots:
    """The engine's caches. Only this class crops, copies and restores them.

    A finished task's cache stays in its slot, so that a later prompt with the same start can use
    it. Before a long one is overwritten, it is swapped out to the host cache.
    """

    def __init__(self, engine: Engine, max_bytes: int) -> None:
        self.all = [
            Slot(buffer=np.empty(engine.context, np.intp), index=index)
            for index in range(engine.slots)
        ]
        self.host = HostCache(engine, self.all, max_bytes)
        self._engine = engine

    def busy(self) -> list[tuple[Slot, LocalJob, Task]]:
        """Returns each slot that has a task, with the job and the task."""
        return [(slot, *slot.work) for slot in self.all if slot.work]

    def has_room(self) -> bool:
        return any(slot.work is None for slot in self.all)

    def cached(self, tokens: Ids, owner: str) -> int:
        """Returns how many of the first tokens have been read before, for this owner."""
        return max(prefix.shared_with(tokens, owner) for prefix in self.host.prefixes_for(tokens))

    def assign(self, job: LocalJob, task: Task) -> Slot:
        """Puts the task in a free slot. If the engine raises, that slot is left empty and free."""
        if job.started_tasks == 0:
            self.host.clock += 1
        if job.repeatable and task in job.tasks:
            self._empty_all()
        wanted = task.tokens[: task.wanted]
        # A repeatable job uses only the first slot, so that its rounding is always the same.
        candidates = self.all[:1] if job.repeatable else self.host.prefixes_for(wanted)
        shared = {prefix: prefix.shared_with(wanted, job.cache_owner) for prefix in candidates}
        source = self._best_source(shared)
        slot = self.all[0] if job.repeatable else self._target(source, shared[source])
        try:
            if not job.repeatable:
                self._replace(slot, source, shared[source])
            self.go_back(slot, shared[source])
        except Exception:
            self.clear(slot)
            raise
        slot.work = (job, task)
        slot.owner = job.cache_owner
        slot.last_used = self.host.clock
        slot.branch = max(shared.values())
        self.host.make_room()  # the source's checkpoints were not counted while it was loaded
        return slot

    def go_back(self, slot: Slot, length: int) -> None:
        """Cuts the slot to `length` tokens, or where the engine cannot, to a checkpoint before."""
        if length >= slot.length:
            return
        if self._engine.crop(slot.index, length):
            slot.cut(length)
            return
        if checkpoint := slot.checkpoint_for(length):
            self._engine.restore(slot.index, checkpoint)
            slot.cut(checkpoint.length)
        else:
            self.clear(slot)
        slot.branch = length

    def clear(self, slot: Slot) -> None:
        self._engine.crop(slot.index, 0)
        slot.cut(0)

    def record(self, feed: Feed) -> None:
        """Notes tokens that the engine has read."""
        slot = self.all[feed.slot]
        slot.length = feed.start + len(feed.tokens)
        slot.buffer[feed.start : slot.length] = feed.tokens

    def checkpoint(self, slot: Slot, job: LocalJob, task: Task) -> None:
        """Takes a checkpoint at the slot's present length, if the engine needs them."""
        if self._engine.needs_checkpoints and slot.checkpointed < slot.length:
            slot.checkpointed = slot.length
            self.host.checkpoint(slot, job, task)

    def next_checkpoint(self, slot: Slot, task: Task) -> int:
        """Returns the length at which the slot must stop reading, to get a checkpoint."""
        if not self._engine.needs_checkpoints:
            return self._engine.context
        return checkpoints.next_position(slot, task, self._engine.crops_recent)

    def _best_source(self, shared: dict[Prefix, int]) -> Prefix:
        """Returns the prefix that spares the most reading, given what each shares with a task."""

        def spared(prefix: Prefix) -> int:
            if not self._engine.needs_checkpoints or shared[prefix] == prefix.length:
                return shared[prefix]
            checkpoint = prefix.checkpoint_for(shared[prefix])
            return checkpoint.length if checkpoint else 0

        slots = [slot for slot in self.all if slot in shared]
        best = max(slots, key=lambda slot: (spared(slot), shared[slot], slot.work is None))
        worth_loading = [
            prefix
            for prefix in shared
            if prefix in self.host.swapped
            and spared(prefix) - spared(best) >= max(WORTH_LOADING, prefix.length // 16)
        ]
        return max(worth_loading, key=spared, default=best)

    def _target(self, source: Prefix, shared: int) -> Slot:
        """Returns the slot for a task that shares this many tokens with the source.

        That is the source itself, unless going on there would throw away most of a conversation.
        Otherwise it is an empty slot, or else the free one that was used longest ago.
        """
        if isinstance(source, Slot) and source.work is None and 0 < source.length <= 2 * shared:
            return source
        free = (slot for slot in self.all if slot.work is None)
        return min(free, key=lambda slot: (slot.length > 0, slot.last_used))

    def _replace(self, slot: Slot, source: Prefix, shared: int) -> None:
        """Makes the slot begin with the first `shared` tokens of the source."""
        state = self.host.swapped.pop(source, None)  # so that making room cannot evict it
        already_held = slot.shared_with(source.tokens[:shared], source.owner)
        self._swap_out(slot, kept=already_held)
        if source is slot or shared == 0:
            return
        if already_held == shared and not self._engine.needs_checkpoints:  # a crop will do
            return
        if state:
            self._engine.restore(slot.index, state)
            if _is_worth_saving(source.length - shared, source.length):
                self.host.swapped[source] = state
        elif isinstance(source, Slot):
            self._engine.copy(source.index, slot.index)
        slot.buffer[: source.length] = source.tokens
        slot.checkpoints = source.checkpoints
        slot.cut(source.length)

    def _swap_out(self, slot: Slot, kept: int) -> None:
        """Saves the slot if, past its first `kept` tokens, it has many that no other has."""
        if not _is_worth_saving(slot.length - kept, slot.length):
            return
        others = [prefix for prefix in self.host.prefixes_for(slot.tokens) if prefix is not slot]
        elsewhere = max((other.shared_with(slot.tokens, slot.owner) for other in others), default=0)
        if _is_worth_saving(slot.length - elsewhere, slot.length):
            self.host.swap_out(slot)

    def _empty_all(self) -> None:
        """Empties every slot, for a job that must be repeatable.

        The cells that a text gets, and with them its rounding, depend on what all slots hold.
        """
        for slot in self.all:
            self._swap_out(slot, kept=0)
            self.clear(slot)


def _is_worth_saving(lost: int, length: int) -> bool:
    """Saving copies all `length` tokens for the sake of the last `lost` of them."""
    return lost >= max(_WORTH_SAVING, length // 4)
