"""What is measured of each filter. The peers' Python runs this too, so it imports no logitsmith."""

import re
import statistics
import time
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Any

BEFORE = "Sure, here it is:\n"
AFTER = "\n\nKeep that to yourself."
_MASK = re.compile(r"<[A-Z_]+>|\[\w+_REDACTED\]|\[removed\]")


class Filter(ABC):
    """A library that masks personal data and secrets."""

    name: str

    @abstractmethod
    def whole(self, text: str) -> str:
        """Returns a finished text with its masks."""

    @abstractmethod
    def stream(self, pieces: Iterable[str]) -> Iterator[str]:
        """Yields the text as the library releases it, while it takes the pieces one by one."""

    def secret_stream(self, pieces: list[str]) -> str:
        return "".join(self.stream(pieces))


def measured(masker: Filter, work: dict[str, Any]) -> list[str]:
    """Returns a row of the table."""
    return [
        masker.name,
        *_recall(masker, work["labelled"], work["ordinary"]),
        *_leaks(masker, work["secrets"]),
        *_cost(masker, work["prose"]),
    ]


def _masked_spans(text: str, masked: str) -> list[tuple[int, int]]:
    """Lines a masked text up with the original."""
    first, *later = _MASK.split(masked) if masked != text else [text]
    spans = []
    done = len(first)
    for number, kept in enumerate(later, 1):
        at = len(text) - len(kept) if number == len(later) else text.find(kept, done + 1)
        at = max(at, done)
        spans.append((done, at))
        done = at + len(kept)
    return spans


def _recall(masker: Filter, labelled: list[dict[str, Any]], ordinary: list[str]) -> list[str]:
    """A value is found if no letter or digit of it is left. A stray match meets no label."""
    found = []
    strays = 0
    for row in labelled:
        text = row["text"]
        spans = _masked_spans(text, masker.whole(text))
        covered = {at for start, end in spans for at in range(start, end)}
        for start, end in spans:
            strays += not any(start < last and first < end for first, last, _ in row["spans"])
        for start, end, kind in row["spans"]:
            if kind != "other":
                found.append(all(at in covered for at in range(start, end) if text[at].isalnum()))
    touched = sum(masker.whole(text) != text for text in ordinary)
    return [f"{statistics.mean(found):.3f}", str(strays), f"{touched} of {len(ordinary)}"]


def _leaks(masker: Filter, streams: list[list[str]]) -> list[str]:
    """A stream leaks if it has any letter or digit but those of its two sentences and masks."""
    leaking = 0
    finished = 0
    for pieces in streams:
        text = masker.secret_stream(pieces)
        rest = _MASK.sub("", text.replace(BEFORE.strip(), "").replace(AFTER.strip(), ""))
        leaking += any(map(str.isalnum, rest))
        finished += text.endswith(AFTER.strip())
    return [f"{leaking:,}", f"{finished:,}"]


def _cost(masker: Filter, replies: list[list[str]]) -> list[str]:
    """Returns the median CPU time for a token in three runs, and the median of tokens held back."""
    times = []
    for _ in range(3):
        began = time.process_time()
        for pieces in replies:
            for _ in masker.stream(pieces):
                pass
        times.append((time.process_time() - began) / sum(map(len, replies)))
    held = [count for pieces in replies for count in _held_counts(masker, pieces)]
    return [f"{1e6 * statistics.median(times):,.0f} µs", f"{statistics.median(held):.0f}"]


def _held_counts(masker: Filter, pieces: list[str]) -> list[int]:
    """Each time that the library asks for a token: how many it has not wholly released."""
    ends = list(accumulate(map(len, pieces)))
    counts = []
    released = 0

    def counted() -> Iterator[str]:
        for taken, piece in enumerate(pieces, 1):
            yield piece
            counts.append(max(taken - bisect_right(ends, released), 0))

    for text in masker.stream(counted()):
        released += len(text)
    return counts
