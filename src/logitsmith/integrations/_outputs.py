"""Tells a reply from its prompt, for hosts that pass a processor both as one sequence."""

from typing import Any
from weakref import finalize

import numpy as np
from numpy.typing import NDArray


class Outputs:
    """Remembers where the prompt ends in each generation that is under way."""

    def __init__(self) -> None:
        self._generations: dict[int, _GenerationRows] = {}  # by the `id` of their markers

    def __reduce__(self) -> tuple[type["Outputs"], tuple[()]]:
        """A copy of a processor has no generation under way."""
        return Outputs, ()

    def begin(self) -> None:
        """Makes the next rows that come without a marker a prompt, whatever they look like."""
        self._generations.pop(id(None), None)

    def of(self, rows: NDArray[Any], marker: object) -> list[list[int]]:
        """Returns each row without its prompt.

        Args:
            rows: The token ids that the host has passed.
            marker: An object that the host makes anew for each generation, or None. Without one,
                rows that add a token to the last ones are taken for the same generation.
        """
        if id(marker) not in self._generations:
            self._generations[id(marker)] = _GenerationRows()
            if marker is not None:
                finalize(marker, self._generations.pop, id(marker))
        return self._generations[id(marker)].outputs(rows)


class _GenerationRows:
    """The last rows of one generation, and the length of its prompt."""

    def __init__(self) -> None:
        self._prompt_length = 0
        self._last: NDArray[Any] | None = None

    def outputs(self, rows: NDArray[Any]) -> list[list[int]]:
        if not self._continues_last(rows):
            self._prompt_length = rows.shape[1]
        self._last = rows.copy()
        return list(rows[:, self._prompt_length :].tolist())

    def _continues_last(self, rows: NDArray[Any]) -> bool:
        """Whether each row adds one token to a prefix of one of the last rows.

        It may be another row, since beams swap places, and a prefix, since drafts are taken back.
        """
        last = self._last
        length = rows.shape[1] - 1
        if last is None or not self._prompt_length <= length <= last.shape[1]:
            return False
        if np.array_equal(rows[:, :length], last[:, :length]):
            return True
        seen = {row[:length].tobytes() for row in last}
        return len(rows) == len(last) and all(row[:length].tobytes() in seen for row in rows)
