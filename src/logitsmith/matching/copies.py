"""Finds runs of words that a growing text has copied from other texts."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain

from logitsmith.cache import Cache
from logitsmith.matching import folding
from logitsmith.matching.match import Entry, Match, Scan
from logitsmith.pacing import paced

_CACHE = Cache(256 << 20)
_LIST_NUMBER = 3  # digits; a number that short is not counted as a word
_LOOK_BACK = 8  # characters, to see whether a scan starts inside a word


class Copies:
    """An index of every `run` consecutive words of some texts.

    Each run is a key: its folded words, each followed by a space. The keys are sorted, so one
    bisection tells whether some words are a run or could become one. A scan keeps no state.

    >>> copies = Copies(["The door opens at dawn."], 3, Entry("a copy", "copies"))
    >>> [(m.start, m.end) for m in copies.scan("1. **Door** 2. opens 3. at.", 0).matches]
    [(5, 26)]
    >>> copies.scan("So the door op", 0).hold
    3
    """

    def __init__(self, texts: Iterable[str], run: int, entry: Entry) -> None:
        """Each text is indexed once, so a chat's next turn only merges in its new messages."""
        self._run, self._entry = run, entry
        self.keys = _keys_of(tuple(dict.fromkeys(texts)), run)

    def scan(self, text: str, start: int) -> Scan:
        """Looks for copies that begin at `start` or later."""
        found = folding.WORDS.finditer(text, max(0, start - _LOOK_BACK))
        every = [(folding.fold_word(m[0]), *m.span()) for m in found if m.start() >= start]
        counted = [word for word in every if _counts(word[0])]
        words = [word for word, _, _ in counted]
        is_open = bool(counted) and counted[-1][2] == len(text)  # the last word may yet grow
        hold, matches = len(text), []
        for first, end in enumerate(_run_ends(words, self._run)):
            begun, at = " ".join(words[first:end]), counted[first][1]
            may_grow = is_open and end >= len(words)
            if end <= len(words) and self._continues(f"{begun} "):
                matches.append(Match(at, counted[end - 1][2], self._entry, not may_grow))
            if at < hold and (may_grow or end > len(words)):
                prefix = folding.without_last_marks(begun) if may_grow else f"{begun} "
                hold = at if self._continues(prefix) else hold
        if every and every[-1][2] == len(text) and not is_open and self._continues(every[-1][0]):
            hold = min(hold, every[-1][1])  # a short number may grow into a word
        return Scan(hold, matches)

    def unfinished(self, text: str, start: int) -> Iterator[Match]:
        """Yields the beginning of a copy, if the text ends with one from `start` on."""
        hold = self.scan(text, start).hold
        if hold < len(text):
            yield Match(hold, len(text), self._entry, certain=False)

    def _continues(self, begun: str) -> bool:
        index = bisect_left(self.keys, begun)
        return index < len(self.keys) and self.keys[index].startswith(begun)


def _keys_of(texts: tuple[str, ...], run: int) -> list[str]:
    def build() -> list[str]:
        if len(texts) == 1:
            return _runs_in(texts[0], run)
        return sorted(chain.from_iterable(_keys_of((text,), run) for text in paced(texts)))

    def weigh(keys: list[str]) -> int:
        return 80 * len(keys) + (run + 1) * sum(map(len, texts))

    return _CACHE.get((texts, run), build, weigh)


def _runs_in(text: str, run: int) -> list[str]:
    written = folding.WORDS.findall(text)
    folded = {word: folding.fold_word(word) for word in paced(set(written), 4096)}
    counted = {word: form for word, form in folded.items() if _counts(form)}
    words = [*filter(None, map(counted.get, written))]
    spans = paced(enumerate(_run_ends(words, run)), 4096)
    return sorted([" ".join(words[first:end]) + " " for first, end in spans if end <= len(words)])


def _run_ends(words: list[str], run: int) -> Sequence[int]:
    """For each word, the index after the run that it begins. Too few words give one past all."""
    if "".join(words).isascii():
        return range(run, len(words) + run)
    halves = [0, *accumulate(1 + folding.in_word(word[0]) for word in words)]
    return [bisect_left(halves, before + 2 * run, at) for at, before in enumerate(halves[:-1])]


def _counts(word: str) -> bool:
    return bool(word) and not (len(word) <= _LIST_NUMBER and word.isdecimal())
