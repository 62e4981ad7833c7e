"""The states that are kept in main memory, within one bound in bytes."""

import logging
import math

from logitsmith.backends.local import checkpoints
from logitsmith.backends.local.job import Task
from logitsmith.backends.local.prefixes import Prefix, Slot
from logitsmith.engines.engine import Engine, State

_LOG = logging.getLogger("logitsmith")
_MOST_STATES = 512  # so that tiny ones do not make each eviction slow
_HALF_LIFE = 16  # requests


class HostCache:
    """Holds checkpoints, and whole conversations that were swapped out of their slots.

    A state is worth as much as it has tokens, which halves with each `_HALF_LIFE` that it goes
    unused. It can only evict states of less worth, so a short text does not evict a long one.
    The checkpoints that a running reply may rewind to outrank all others.
    """

    def __init__(self, engine: Engine, slots: list[Slot], max_bytes: int) -> None:
        self.swapped: dict[Prefix, State] = {}
        self.clock = 0  # counts requests
        self.nbytes = 0  # as of the last state that was saved or assigned
        self._engine, self._slots, self._max_bytes = engine, slots, max_bytes
        self._may_warn = max_bytes > 0

    def prefixes(self) -> list[Prefix]:
        return [*self._slots, *self.swapped]

    def checkpoint(self, slot: Slot, task: Task) -> None:
        """Makes the slot's present length one that it can return to, if there is room."""
        slot.checkpoints = checkpoints.thinned(slot.checkpoints, task)
        worth = math.inf if checkpoints.may_rewind(task) else slot.length
        if state := self._save(slot, worth, partial=True):
            slot.checkpoints.append(state)

    def swap_out(self, slot: Slot) -> None:
        """Saves all that the slot holds, if there is room."""
        if state := self._save(slot, slot.length * self._freshness(slot), partial=False):
            prefix = Prefix(slot.tokens.copy(), slot.length, slot.last_used, list(slot.checkpoints))
            self.swapped[prefix] = state

    def make_room(self, size: int = 0, worth: float = math.inf) -> bool:
        """Evicts states of no more `worth` until `size` bytes fit, or none if they never would."""
        worths = self._worths()
        kept = sorted(worths, key=lambda state: (worths[state], not state.partial), reverse=True)
        self.nbytes = total = sum(state.nbytes for state in kept)
        while total + size > self._max_bytes or len(kept) >= _MOST_STATES:
            if not kept or worths[kept[-1]] > worth:
                return False
            total -= kept.pop().nbytes
        if evicted := worths.keys() - kept:
            self.swapped = {p: state for p, state in self.swapped.items() if state not in evicted}
            for prefix in self.prefixes():
                prefix.checkpoints = [c for c in prefix.checkpoints if c not in evicted]
        self.nbytes = total + size
        return True

    def _save(self, slot: Slot, worth: float, *, partial: bool) -> State | None:
        size = self._engine.state_bytes(slot.index, partial=partial)
        if size > self._max_bytes and self._may_warn:
            self._may_warn = False
            _LOG.warning(
                "A cache of %d MiB is too large to keep, so its text will be read again. To keep "
                "it, raise --cache-ram (in Python, cache_ram).",
                math.ceil(size / 2**20),
            )
        fits = self.make_room(size, worth)
        return self._engine.save(slot.index, partial=partial) if fits else None

    def _worths(self) -> dict[State, float]:
        worths = {state: state.length * self._freshness(p) for p, state in self.swapped.items()}
        for prefix in self.prefixes():
            for state in prefix.checkpoints:  # after a copy, several prefixes share it
                worths[state] = max(worths.get(state, 0), state.length * self._freshness(prefix))
        for slot in self._slots:
            if slot.work and checkpoints.may_rewind(task := slot.work[1]):
                worths |= dict.fromkeys(checkpoints.needed(slot.checkpoints, task), math.inf)
        return worths

    def _freshness(self, prefix: Prefix) -> float:
        is_busy = isinstance(prefix, Slot) and prefix.work
        return 1.0 if is_busy else math.exp2((prefix.last_used - self.clock) / _HALF_LIFE)
