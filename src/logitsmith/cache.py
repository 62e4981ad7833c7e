"""A least-recently-used cache that is bounded in bytes."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from operator import attrgetter
from typing import Any, TypeVar, cast

T = TypeVar("T")

_ENTRY_BYTES = 512  # so that a flood of tiny values is bounded too
_NBYTES = attrgetter("nbytes")


class Cache:
    """Values by their keys, for any number of threads.

    Keys are compared whole, never by digest, so a hit is always the right value.
    """

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self.bytes = 0
        self.hits = 0
        self.misses = 0
        # Each value with its size, the least recently used first.
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable, build: Callable[[], T], weigh: Callable[[T], int] = _NBYTES) -> T:
        """Returns the cached value, or else what `build` makes.

        `weigh` gives its size in bytes, the key's included. By default that is its `nbytes`.
        """
        with self._lock:
            entry = self._entries.get(key)
            if entry is not None:
                self._entries.move_to_end(key)
                self.hits += 1
                return cast(T, entry[0])
            self.misses += 1
        value = build()  # outside the lock: a slow build must not hold up other keys
        size = weigh(value) + _ENTRY_BYTES
        with self._lock:
            if size <= self.max_bytes and key not in self._entries:
                self._entries[key] = value, size
                self.bytes += size
                while self.bytes > self.max_bytes:
                    _key, (_value, evicted_size) = self._entries.popitem(last=False)
                    self.bytes -= evicted_size
        return value

    def __reduce__(self) -> tuple[type["Cache"], tuple[int]]:
        """A copy begins empty, so that what holds a cache can be copied and pickled."""
        return Cache, (self.max_bytes,)
