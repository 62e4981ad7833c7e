"""Ranks the words and phrases that recur across replies far more than in ordinary language."""

import heapq
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from logitsmith.corpus.baselines import Baseline
from logitsmith.corpus.files import Passage
from logitsmith.corpus.words import Words

LEAST_REPLIES = 3

_LEAST_EVIDENCE = 5.4  # a log-likelihood ratio that chance reaches once in a thousand times
_MOST_SURPRISE = 1000  # above this ratio, only the number of replies ranks a phrase
_AROUND = 30  # characters on each side of an example


class Overuse(NamedTuple):
    """A word or phrase, in its most frequent spelling.

    Attributes:
        replies: How many have it.
        uses: How often they have it in all.
        ratio: How many times as frequent it is as in the baseline.
    """

    phrase: str
    replies: int
    uses: int
    ratio: float
    example: str


class _Candidate(NamedTuple):
    key: str
    length: int  # words
    places: list[int]  # the index of each use's first word
    share: float  # in the baseline


class Ranking:
    """Iterates over what is overused, the worst first.

    Args:
        replies: What the model wrote.
        prompts: Their words do not count. One with a `custom_id` concerns only its own replies.
        baseline: Ordinary language.
    """

    def __init__(
        self, replies: Sequence[Passage], prompts: Sequence[Passage], baseline: Baseline
    ) -> None:
        self._texts = [reply.text for reply in replies]
        self._words = words = Words(self._texts)
        self._baseline = baseline
        self._asked = _words_asked(replies, prompts)
        self._is_common = cache(baseline.is_common)
        # A word of the prompt ends a phrase as punctuation does, unless every text has it.
        self._free = []
        for at, (key, owner) in enumerate(zip(words.keys, words.owners, strict=True)):
            if any(key in asked for asked in self._asked[owner]) and not self._is_common(key):
                words.joints[at] = None
            else:
                self._free.append(at)

    def __iter__(self) -> Iterator[Overuse]:
        """Takes the best phrase, and scores the others again without the uses that it covers.

        So "above a whisper" is not listed beside "barely above a whisper".
        """
        covered = bytearray(len(self._words.keys))
        heap = [(rank, c) for c in self._candidates() if (rank := self._rank(c, c.places))]
        heapq.heapify(heap)
        while heap:
            rank, best = heapq.heappop(heap)
            left = [at for at in best.places if not any(covered[at : at + best.length])]
            if (now := self._rank(best, left)) == rank:
                for at in left:
                    covered[at : at + best.length] = b"\1" * best.length
                yield self._described(best)
            elif now:
                heapq.heappush(heap, (now, best))

    def _candidates(self) -> Iterator[_Candidate]:
        words, found = self._words, {}
        recurring = words.phrases(lambda _, uses: self._spread(uses) >= LEAST_REPLIES, self._free)
        for key, length, uses in recurring:
            parts = words.keys[uses[0] : uses[0] + length]
            if length < 4 and all(map(self._is_common, parts)):
                continue
            if places := [at for at in uses if self._is_own_use(at, parts)]:
                found[key] = parts, places
        shares = self._baseline.shares({key: parts for key, (parts, _) in found.items()})
        for key, (parts, places) in found.items():
            yield _Candidate(key, len(parts), places, shares[key])

    def _is_own_use(self, at: int, parts: list[str]) -> bool:
        """Whether these words neither echo a prompt nor are a mere part of a contraction."""
        asked = self._asked[self._words.owners[at]]
        is_echo = any(all(part in known for part in parts) for known in asked)
        return not is_echo and self._words.stands_alone(at, len(parts))

    def _rank(self, candidate: _Candidate, places: list[int]) -> tuple[float, int, int] | None:
        """Returns a key that sorts the worst first, or None if these uses are no overuse.

        The score is the log-likelihood ratio of the number of replies that have the phrase, as a
        Poisson count. So one reply that repeats itself weighs no more than another.
        """
        total, seen = len(self._texts), self._spread(places)
        by_chance = len(self._words.keys) * candidate.share
        if seen < LEAST_REPLIES or len(places) < self._baseline.least_ratio * by_chance:
            return None
        expected = max(total * -math.expm1(-by_chance / total), seen / _MOST_SURPRISE)
        score = seen * math.log(seen / expected) - (seen - expected)
        if seen < expected or score < _LEAST_EVIDENCE:
            return None
        parts = self._words.keys[places[0] : places[0] + candidate.length]
        return -score, -sum(not self._is_common(part) for part in parts), -candidate.length

    def _spread(self, places: list[int]) -> int:
        """Returns how many replies the places are in."""
        return len({*map(self._words.owners.__getitem__, places)})

    def _described(self, found: _Candidate) -> Overuse:
        words, last = self._words, found.length - 1
        spans = [(words.owners[at], words.starts[at], words.ends[at + last]) for at in found.places]
        spellings = Counter(" ".join(self._texts[o][a:b].split()) for o, a, b in spans)
        owner, start, end = spans[0]
        return Overuse(
            phrase=spellings.most_common(1)[0][0],
            replies=self._spread(found.places),
            uses=len(spans),
            ratio=round(len(spans) / (len(words.keys) * found.share), 1),
            example=_excerpt(self._texts[owner], start, end),
        )


def _words_asked(
    replies: Sequence[Passage], prompts: Sequence[Passage]
) -> list[tuple[frozenset[str], ...]]:
    """Returns for each reply the words of the prompts that concern it."""

    @cache
    def words_in(text: str) -> frozenset[str]:
        keys = Words([text]).keys
        return frozenset(form for key in keys for form in (key, f"{key}s", key.removesuffix("s")))

    ids = {reply.custom_id for reply in replies} - {None}
    own: dict[str | None, str] = {
        prompt.custom_id: prompt.text for prompt in prompts if ids and prompt.custom_id
    }
    shared = words_in("\n".join(prompt.text for prompt in prompts if prompt.custom_id not in own))
    each = (words_in(f"{reply.prompt}\n{own.get(reply.custom_id, '')}") for reply in replies)
    return [tuple(filter(None, (shared, words))) for words in each]


def _excerpt(text: str, start: int, end: int) -> str:
    """Returns a span with some whole words around it, on one line."""
    before, after = text[max(0, start - _AROUND) : start], text[end : end + _AROUND]
    if start > _AROUND:
        before = "…" + re.sub(r"^\S*\s", "", before)
    if end + _AROUND < len(text):
        after = re.sub(r"\s\S*\Z", "", after) + "…"
    return " ".join((before + text[start:end] + after).split())
