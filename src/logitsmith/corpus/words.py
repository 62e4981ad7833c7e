"""Splits texts into words, and counts the phrases in them."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

import regex

from logitsmith.text import folding

LONGEST_PHRASE = 6  # words

_SPACES = regex.compile(r"[^\S\n]*+\n?[^\S\n]*+")  # with at most one line break
_HYPHEN = regex.compile("[-‐‑]")
_APOSTROPHE = regex.compile("['’ʼ]")
_LONGEST_WORD = 64  # characters; what is longer is data, not language


class Words:
    """The words of some texts in one sequence, split and folded exactly as a ban on words does.

    Attributes:
        keys: Each word, folded.
        joints: What stands before each: "", " ", "-" or "'". None is punctuation, a number or a
            blank line, which no phrase runs across. There is one more None at the end.
        owners: The index of each word's text.
        starts, ends: Where it stands in that text.

    >>> words = Words(["Well, it’s sun-kissed"])
    >>> words.keys, words.joints
    (['well', 'it', 's', 'sun', 'kissed'], [None, None, "'", ' ', '-', None])
    """

    def __init__(self, texts: Iterable[str]) -> None:
        self.keys: list[str] = []
        self.joints: list[str | None] = []
        self.owners = array("I")
        self.starts = array("I")
        self.ends = array("I")
        for owner, text in enumerate(texts):
            previous_end: int | None = None
            for found in folding.WORDS.finditer(text):
                key = _key(found[0])
                if key is None:
                    continue
                start, end = found.span()
                joint = None if previous_end is None else _joint(text[previous_end:start])
                self.keys.append(key)
                self.joints.append(joint)
                self.owners.append(owner)
                self.starts.append(start)
                self.ends.append(end)
                previous_end = end
        self.joints.append(None)

    def phrases(
        self, is_wanted: Callable[[str, list[int]], bool], among: Iterable[int] | None = None
    ) -> Iterator[tuple[str, int, list[int]]]:
        """Yields each wanted phrase with its number of words and the index of each use.

        Only a wanted phrase is made longer. `among` are the indexes at which one may begin.
        """
        if among is None:
            among = range(len(self.keys))
        phrases: dict[str, list[int]] = defaultdict(list)  # of one length, each with its uses
        for index in among:
            phrases[self.keys[index]].append(index)
        for length in range(1, LONGEST_PHRASE + 1):
            longer = defaultdict(list)
            for phrase, uses in phrases.items():
                if not is_wanted(phrase, uses):
                    continue
                yield phrase, length, uses
                if length == LONGEST_PHRASE:
                    continue
                for index in uses:
                    joint = self.joints[index + length]
                    if joint is not None:
                        longer[phrase + joint + self.keys[index + length]].append(index)
            phrases = longer

    def stands_alone(self, index: int, length: int) -> bool:
        """Whether these words are no mere part of a contraction, as "couldn" and "t" are."""
        after = index + length
        begins_inside = self.joints[index] == "'" and len(self.keys[index]) <= 2
        ends_inside = self.joints[after] == "'" and self.keys[after] != "s"
        return not begins_inside and not ends_inside


@lru_cache(1 << 16)
def _key(word: str) -> str | None:
    """Returns a word's folded form, or None for a number or for data."""
    if word[0].isdecimal() or len(word) > _LONGEST_WORD:
        return None
    return folding.fold_word(word)


def _joint(between: str) -> str | None:
    """Returns the plain form of what stands between two words, or None if it ends a phrase."""
    if between in (" ", ""):
        return between
    if _SPACES.fullmatch(between):
        return " "
    if _HYPHEN.fullmatch(between):
        return "-"
    if _APOSTROPHE.fullmatch(between):
        return "'"
    return None
