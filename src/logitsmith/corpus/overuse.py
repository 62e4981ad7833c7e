"""Ranks the words and phrases that recur across replies far more than in ordinary language."""

import heapq
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from logitsmith.corpus.baselines import Baseline
from logitsmith.corpus.files import CorpusPassage
from logitsmith.corpus.words import Words

LEAST_REPLIES = 3

_LEAST_EVIDENCE = 5.4  # a log-likelihood ratio that chance reaches once in a thousand times
_MOST_SURPRISE = 1000  # above this ratio, only the number of replies ranks a phrase
_EXAMPLE_MARGIN = 30  # characters on each side of an example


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
        self, replies: Sequence[CorpusPassage], prompts: Sequence[CorpusPassage], baseline: Baseline
    ) -> None:
        self._texts = [reply.text for reply in replies]
        words = Words(self._texts)
        self._words = words
        self._baseline = baseline
        self._prompt_words = _words_of_prompts(replies, prompts)
        self._is_common = cache(baseline.is_common)
        # A word of the prompt ends a phrase as punctuation does, unless every text has it.
        self._phrase_starts = []
        for index, (key, owner) in enumerate(zip(words.keys, words.owners, strict=True)):
            is_in_prompt = any(key in prompt for prompt in self._prompt_words[owner])
            if is_in_prompt and not self._is_common(key):
                words.joints[index] = None
            else:
                self._phrase_starts.append(index)

    def __iter__(self) -> Iterator[Overuse]:
        """Takes the best phrase, and scores the others again without the uses that it covers.

        So "above a whisper" is not listed beside "barely above a whisper".
        """
        covered = bytearray(len(self._words.keys))  # 1 for each word of a phrase that was yielded
        heap = []
        for candidate in self._candidates():
            if rank := self._rank(candidate, candidate.places):
                heap.append((rank, candidate))
        heapq.heapify(heap)
        while heap:
            old_rank, best = heapq.heappop(heap)
            uncovered = [
                index for index in best.places if not any(covered[index : index + best.length])
            ]
            new_rank = self._rank(best, uncovered)
            if new_rank == old_rank:
                for index in uncovered:
                    covered[index : index + best.length] = b"\1" * best.length
                yield self._described(best)
            elif new_rank:
                heapq.heappush(heap, (new_rank, best))

    def _candidates(self) -> Iterator[_Candidate]:
        """Yields the phrases that several replies have, but for short ones of common words."""

        def recurs(_phrase: str, uses: list[int]) -> bool:
            return self._replies_with(uses) >= LEAST_REPLIES

        words = self._words
        found = {}
        for key, length, uses in words.phrases(recurs, self._phrase_starts):
            parts = words.keys[uses[0] : uses[0] + length]
            if length < 4 and all(map(self._is_common, parts)):
                continue
            if places := [index for index in uses if self._is_own_use(index, parts)]:
                found[key] = parts, places
        shares = self._baseline.shares({key: parts for key, (parts, _) in found.items()})
        for key, (parts, places) in found.items():
            yield _Candidate(key=key, length=len(parts), places=places, share=shares[key])

    def _is_own_use(self, index: int, parts: list[str]) -> bool:
        """Whether these words neither echo a prompt nor are a mere part of a contraction."""
        prompts = self._prompt_words[self._words.owners[index]]
        is_echo = any(prompt.issuperset(parts) for prompt in prompts)
        return not is_echo and self._words.stands_alone(index, len(parts))

    def _rank(self, candidate: _Candidate, places: list[int]) -> tuple[float, int, int] | None:
        """Returns a key that sorts the worst first, or None if these uses are no overuse.

        The score is the log-likelihood ratio of the number of replies that have the phrase, as a
        Poisson count. So one reply that repeats itself weighs no more than another.
        """
        total = len(self._texts)
        seen = self._replies_with(places)
        by_chance = len(self._words.keys) * candidate.share
        if seen < LEAST_REPLIES or len(places) < self._baseline.least_ratio * by_chance:
            return None
        share_of_replies = -math.expm1(-by_chance / total)  # that would have it by chance
        expected = max(total * share_of_replies, seen / _MOST_SURPRISE)
        score = seen * math.log(seen / expected) - (seen - expected)
        if seen < expected or score < _LEAST_EVIDENCE:
            return None
        parts = self._words.keys[places[0] : places[0] + candidate.length]
        uncommon_words = sum(not self._is_common(part) for part in parts)
        return -score, -uncommon_words, -candidate.length

    def _replies_with(self, places: list[int]) -> int:
        """Returns how many replies the places are in."""
        return len(set(map(self._words.owners.__getitem__, places)))

    def _described(self, found: _Candidate) -> Overuse:
        words = self._words
        spans = []
        spellings: Counter[str] = Counter()
        for index in found.places:
            text = self._texts[words.owners[index]]
            start = words.starts[index]
            end = words.ends[index + found.length - 1]
            spans.append((text, start, end))
            spellings[" ".join(text[start:end].split())] += 1
        commonest_spelling, _ = spellings.most_common(1)[0]
        return Overuse(
            phrase=commonest_spelling,
            replies=self._replies_with(found.places),
            uses=len(spans),
            ratio=round(len(spans) / (len(words.keys) * found.share), 1),
            example=_excerpt(*spans[0]),
        )


def _words_of_prompts(
    replies: Sequence[CorpusPassage], prompts: Sequence[CorpusPassage]
) -> list[tuple[frozenset[str], ...]]:
    """Returns for each reply the words of the prompts that concern it."""

    @cache
    def words_in(text: str) -> frozenset[str]:
        """Returns a text's words, each also with a final s and without one."""
        forms: set[str] = set()
        for key in Words([text]).keys:
            forms.update((key, f"{key}s", key.removesuffix("s")))
        return frozenset(forms)

    by_custom_id: dict[str | None, str] = {}
    if any(reply.custom_id is not None for reply in replies):
        by_custom_id = {prompt.custom_id: prompt.text for prompt in prompts if prompt.custom_id}
    for_all = [prompt.text for prompt in prompts if prompt.custom_id not in by_custom_id]
    shared = words_in("\n".join(for_all))
    by_reply = []
    for reply in replies:
        own = words_in(f"{reply.prompt}\n{by_custom_id.get(reply.custom_id, '')}")
        by_reply.append(tuple(words for words in (shared, own) if words))
    return by_reply


def _excerpt(text: str, start: int, end: int) -> str:
    """Returns a span with some whole words around it, on one line."""
    before = text[max(0, start - _EXAMPLE_MARGIN) : start]
    after = text[end : end + _EXAMPLE_MARGIN]
    if start > _EXAMPLE_MARGIN:
        before = "…" + re.sub(r"^\S*\s", "", before)
    if end + _EXAMPLE_MARGIN < len(text):
        after = re.sub(r"\s\S*\Z", "", after) + "…"
    return " ".join((before + text[start:end] + after).split())
