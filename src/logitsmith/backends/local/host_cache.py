"""The states that are kept in main memory, within one bound in bytes."""

import logging
import math

from logitsmith.arrays import Ids
from logitsmith.backends.local import checkpoints
from logitsmith.backends.local.job import LocalJob, Task
from logitsmith.backends.local.prefixes import Prefix, Slot
from logitsmith.engines.engine import Engine, SavedCache

_LOG = logging.getLogger("logitsmith")
_MOST_STATES = 512  # so that tiny ones do not make each eviction slow
_EVICTED_AT_ONCE = 64  # when there are more, since choosing them takes a pass over all
WORTH_LOADING = 32  # tokens that would be gained
_HALF_LIFE = 16  # requests


class HostCache:
    """Holds checkpoints, and whole conversations that were swapped out of their slots.

    A state is worth as much as it has tokens, which halves with each `_HALF_LIFE` that it goes
    unused. It can only evict states of less worth, so a short text does not evict a long one.
    A text's early checkpoints are worth less than its last ones. Those that a running task needs
    outrank all others, and so do a repeatable one's, which must not depend on what else is here.
    """

    def __init__(self, engine: Engine, slots: list[Slot], max_bytes: int) -> None:
        self.swapped: dict[Prefix, SavedCache] = {}
        self.clock = 0  # counts requests
        self.nbytes = 0  # as of the last state that was saved or assigned
        self._engine = engine
        self._slots = slots
        self._max_bytes = max_bytes
        self._may_warn = max_bytes > 0

    def prefixes(self) -> list[Prefix]:
        return [*self._slots, *self.swapped]

    def prefixes_for(self, tokens: Ids) -> list[Prefix]:
        """Returns the slots, and the swapped prefixes that begin with enough of these tokens."""
        opening = tokens[:WORTH_LOADING].tobytes()
        return [*self._slots, *(prefix for prefix in self.swapped if prefix.opening == opening)]

    def checkpoint(self, slot: Slot, job: LocalJob, task: Task) -> None:
        """Makes the slot's present length one that it can return to, if there is room."""
        slot.checkpoints = checkpoints.thinned(slot.checkpoints, task)
        is_needed = job.repeatable or checkpoints.is_near_end(slot.length, task)
        worth = math.inf if is_needed else slot.length / 2
        state = self._save(slot, worth, partial=True)
        if state:
            slot.checkpoints.append(state)

    def swap_out(self, slot: Slot) -> None:
        """Saves all that the slot holds, if there is room."""
        state = self._save(slot, slot.length * self._freshness(slot), partial=False)
        if state:
            prefix = Prefix(
                buffer=slot.tokens.copy(),
                length=slot.length,
                last_used=slot.last_used,
                checkpoints=list(slot.checkpoints),
                owner=slot.owner,
                opening=slot.tokens[:WORTH_LOADING].tobytes(),
            )
            self.swapped[prefix] = state

    def make_room(self, size: int = 0, worth: float = math.inf) -> bool:
        """Evicts states of no more `worth` until `size` bytes fit, or none if they never would."""
        most = _MOST_STATES - 1 if size else _MOST_STATES
        states = set(self.swapped.values())
        if self._engine.needs_checkpoints:
            for prefix in self.prefixes():
                states.update(prefix.checkpoints)
        total = sum(state.nbytes for state in states)
        if total + size <= self._max_bytes and len(states) <= most:
            self.nbytes = total + size
            return True
        worths = self._worths()
        kept = sorted(
            worths, key=lambda state: (worths[state], not state.partial, state.length), reverse=True
        )
        self.nbytes = total
        while total + size > self._max_bytes or len(kept) > most:
            if not kept or worths[kept[-1]] > worth:
                return False
            total -= kept.pop().nbytes
        fewest = most - _EVICTED_AT_ONCE if len(states) > most else most
        while len(kept) > fewest and worths[kept[-1]] < worth:
            total -= kept.pop().nbytes
        evicted = worths.keys() - kept
        if evicted:
            needed = [state for state in worths if worths[state] == math.inf]
            if not evicted.isdisjoint(needed):
                self._warn(sum(state.nbytes for state in needed) + size)
            self._evict(evicted)
        self.nbytes = total + size
        return True

    def _evict(self, evicted: set[SavedCache]) -> None:
        self.swapped = {
            prefix: state for prefix, state in self.swapped.items() if state not in evicted
        }
        for prefix in self.prefixes():
            prefix.checkpoints = [state for state in prefix.checkpoints if state not in evicted]

    def _save(self, slot: Slot, worth: float, *, partial: bool) -> SavedCache | None:
        size = self._engine.state_bytes(slot.index, partial=partial)
        if size > self._max_bytes:
            self._warn(size)
        if not self.make_room(size, worth):
            return None
        return self._engine.save(slot.index, partial=partial)

    def _warn(self, size: int) -> None:
        if self._may_warn:
            self._may_warn = False
            _LOG.warning(
                "%d MiB of cache is too much to keep, so text will be read again. To keep it, "
                "raise --cache-ram (in Python, cache_ram).",
                math.ceil(size / 2**20),
            )

    def _worths(self) -> dict[SavedCache, float]:
        """Returns what each state is worth, as the class's docstring describes."""
        worths = {
            state: state.length * self._freshness(prefix) for prefix, state in self.swapped.items()
        }
        for prefix in self.prefixes():
            for later_count, state in enumerate(reversed(prefix.checkpoints)):
                worth = state.length * self._freshness(prefix) / max(1, later_count)
                worths[state] = max(worths.get(state, 0), worth)  # after a copy it is shared
        for slot in self._slots:
            if slot.work:
                job, task = slot.work
                if job.repeatable:
                    needed = slot.checkpoints
                else:
                    needed = checkpoints.needed(slot.checkpoints, task)
                worths |= dict.fromkeys(needed, math.inf)
        return worths

    def _freshness(self, prefix: Prefix) -> float:
        """Returns 1 for a prefix in use, and half as much for each `_HALF_LIFE` since its last."""
        if isinstance(prefix, Slot) and prefix.work:
            return 1.0
        return math.exp2((prefix.last_used - self.clock) / _HALF_LIFE)
