"""Splits texts into words, and counts the phrases in them."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

import regex

from logitsmith.matching import folding

LONGEST_PHRASE = 6  # words

_SPACES, _HYPHEN, _APOSTROPHE = map(regex.compile, (r"[^\S\n]*+\n?[^\S\n]*+", "[-‐‑]", "['’ʼ]"))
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
        self.owners, self.starts, self.ends = array("I"), array("I"), array("I")
        for owner, text in enumerate(texts):
            last = None
            for found in folding.WORDS.finditer(text):
                if (key := _key(found[0])) is not None:
                    start, end = found.span()
                    self.keys.append(key)
                    self.joints.append(None if last is None else _joint(text[last:start]))
                    self.owners.append(owner)
                    self.starts.append(start)
                    self.ends.append(last := end)
        self.joints.append(None)

    def phrases(
        self, is_wanted: Callable[[str, list[int]], bool], among: Iterable[int] | None = None
    ) -> Iterator[tuple[str, int, list[int]]]:
        """Yields each wanted phrase with its number of words and the index of each use.

        Only a wanted phrase is made longer. `among` are the indexes at which one may begin.
        """
        level: dict[str, list[int]] = defaultdict(list)
        for at in range(len(self.keys)) if among is None else among:
            level[self.keys[at]].append(at)
        for length in range(1, LONGEST_PHRASE + 1):
            longer = defaultdict(list)
            for phrase, uses in level.items():
                if is_wanted(phrase, uses):
                    yield phrase, length, uses
                    for at in uses if length < LONGEST_PHRASE else ():
                        if (joint := self.joints[at + length]) is not None:
                            longer[phrase + joint + self.keys[at + length]].append(at)
            level = longer

    def stands_alone(self, at: int, length: int) -> bool:
        """Whether these words are no mere part of a contraction, as "couldn" and "t" are."""
        after = at + length
        begins = self.joints[at] != "'" or len(self.keys[at]) > 2
        return begins and (self.joints[after] != "'" or self.keys[after] == "s")


@lru_cache(1 << 16)
def _key(word: str) -> str | None:
    return None if word[0].isdecimal() or len(word) > _LONGEST_WORD else folding.fold_word(word)


def _joint(between: str) -> str | None:
    if between in (" ", ""):
        return between
    kinds = ((_SPACES, " "), (_HYPHEN, "-"), (_APOSTROPHE, "'"))
    return next((joint for kind, joint in kinds if kind.fullmatch(between)), None)
