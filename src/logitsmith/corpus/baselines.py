"""How often ordinary language has a word or a phrase."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Protocol

from logitsmith.corpus.words import Words
from logitsmith.errors import RequestError, needs_extra, quote, suggestion
from logitsmith.text import folding

# A word is common if it makes up this share of all words. In English about 200 are.
_COMMON_SHARE = 5e-4
# Common words make up at least this share of any prose. In English it is near a half.
_LEAST_SHARE_OF_COMMON = 0.12
# In these languages, wordfreq counts units that only a dictionary can find.
_UNSPACED = ("ja", "ko", "zh")


class Baseline(Protocol):
    """Frequencies as shares of all words. Words and phrases are in the form that `Words` has."""

    least_ratio: int  # how many times its share a phrase must have to be overused

    def is_common(self, word: str) -> bool:
        """Whether it is one of the words that nearly every text has."""

    def shares(self, phrases: Mapping[str, Sequence[str]]) -> dict[str, float]:
        """Takes phrases with their words, and returns each one's share, which is above 0."""


class TextBaseline:
    """A `Baseline` that counts in the user's own texts."""

    least_ratio = 10

    def __init__(self, texts: Iterable[str]) -> None:
        self._words = Words(texts)
        self._counts = Counter(self._words.keys)
        self.size = len(self._words.keys)
        if not self.size:
            raise RequestError("The baseline has no words. Give some texts that people wrote.")

    def is_common(self, word: str) -> bool:
        return self._counts[word] >= max(2, _COMMON_SHARE * self.size)

    def shares(self, phrases: Mapping[str, Sequence[str]]) -> dict[str, float]:
        """Half a use is added to each count, since one that was never seen is only rare."""
        beginnings = {phrase[:end] for phrase in phrases for end in range(1, len(phrase) + 1)}
        found = self._words.phrases(lambda phrase, _: phrase in beginnings)
        counts = {phrase: len(uses) for phrase, _, uses in found}
        return {phrase: (counts.get(phrase, 0) + 0.5) / self.size for phrase in phrases}


class LibraryBaseline:
    """A `Baseline` from wordfreq, which knows single words."""

    least_ratio = 50  # it mixes all kinds of text, so a story's "eyes" and "sat" reach 10 by right

    def __init__(self, language: str) -> None:
        with needs_extra("overused", "Without --baseline, overused"):
            import wordfreq
        known = sorted(wordfreq.available_languages().keys() - set(_UNSPACED))
        if language not in known:
            raise RequestError(
                f"There are no word frequencies for {quote(language)}. "
                f"{suggestion(language, known)} Or give texts of your own as --baseline."
            )
        table = wordfreq.get_frequency_dict(language)
        self._language = language
        self._least_share = min(table.values())
        self._shares: dict[str, float] = defaultdict(float)
        for entry, share in table.items():
            for word in entry.split("'"):  # "couldn't" is two words to `Words`
                self._shares[folding.fold_word(word)] += share

    def check_language(self, texts: Iterable[str]) -> None:
        """Refuses texts in another language, all of whose words would seem overused."""
        words = Words(text[:1000] for text in islice(texts, 200)).keys
        # Single letters say nothing of a language.
        longer = [word for word in words if len(word) > 1 or not word.isascii()]
        common_count = sum(map(self.is_common, longer))
        if len(longer) >= 100 and common_count < _LEAST_SHARE_OF_COMMON * len(longer):
            raise RequestError(
                f"The replies do not seem to be prose in the language {quote(self._language)}. "
                "Name theirs with --language, or give texts like them as --baseline."
            )

    def is_common(self, word: str) -> bool:
        return self._shares[word] >= _COMMON_SHARE

    def shares(self, phrases: Mapping[str, Sequence[str]]) -> dict[str, float]:
        return {phrase: self._estimate(words) for phrase, words in phrases.items()}

    def _estimate(self, words: Sequence[str]) -> float:
        """Returns the rarest word's share, times the fourth root of each other's.

        Words that recur together attract each other. Were their shares simply multiplied, every
        stock phrase such as "as well as" would seem a thousand times too frequent.
        """
        rarest, *others = sorted(self._shares[word] or self._least_share for word in words)
        return float(rarest * math.prod(others) ** 0.25)
