"""Works out the masks of several replies' grammars at once, on other cores and without the GIL."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from logitsmith.arrays import Mask

if TYPE_CHECKING:
    from llguidance import LLExecutor, LLMatcher

_FEWEST = 4  # fewer are not worth waking threads for


class ParallelMasks:
    """Collects matchers of one vocabulary, and gives each its mask. Only one thread may use it."""

    def __init__(self) -> None:
        self._asked: list[tuple[LLMatcher, Callable[[Mask], None]]] = []
        self._size = 0
        self._executor: LLExecutor | None = None  # its threads start when they are first needed

    def ask(self, matcher: "LLMatcher", size: int, receive: Callable[[Mask], None]) -> None:
        self._asked.append((matcher, receive))
        self._size = size

    def work_out(self) -> None:
        """A matcher that fails gets no mask. Its reply finds the error when it asks by itself."""
        asked = self._asked
        if not asked:
            return
        self._asked = []
        bitmasks = self._bitmasks([matcher for matcher, _ in asked])
        for (matcher, receive), bits in zip(asked, bitmasks, strict=True):
            if not matcher.is_error():
                receive(unpacked(bits, self._size))

    def _bitmasks(self, matchers: list["LLMatcher"]) -> list[bytes]:
        from llguidance import LLExecutor
        from llguidance.numpy import allocate_token_bitmask, fill_next_token_bitmask_par

        if len(matchers) < _FEWEST:
            return [matcher.compute_bitmask() for matcher in matchers]
        self._executor = self._executor or LLExecutor()
        rows = allocate_token_bitmask(len(matchers), self._size)
        places = [(matcher, number) for number, matcher in enumerate(matchers)]
        fill_next_token_bitmask_par(self._executor, places, rows)
        return [row.tobytes() for row in rows]


def unpacked(bits: bytes, size: int) -> Mask:
    """Turns llguidance's bit for each token into a mask."""
    return np.unpackbits(np.frombuffer(bits, np.uint8), count=size, bitorder="little").view(bool)
