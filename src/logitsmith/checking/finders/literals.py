r"""Finds the literal text that every match of a pattern must hold.

Literals and texts are compared by their *skeleton*: the letters and digits alone, without case, and
with each repeated one written once. So `r+e+d+`, `r[\W_]*e[\W_]*d` and `RED` all need "red".
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

import regex

from logitsmith.checking.finders.patterns import nesting_of, syntax_of

_MOST = 256  # literals at one place in a pattern
_MOST_PLACES = 8  # in one pattern, at which a literal may begin
_LONGEST_HEAD = 1000  # characters
_LETTER = regex.compile(r"[^\W_]")
_LOOKALIKES = str.maketrans("013457l", "oieasti")  # so that `[e3]+` repeats a single letter
_DOUBLED = re.compile(r"(.)(?=\1)")
_RUN = re.compile(r"([^ ])(?: *\1)*")
_PLAIN_GROUP = re.compile(r"\(|\(\?[imsu-]*:|\(\?P?<\w+>")
_ZERO_WIDTH = re.compile(r"\^|\\[AbmM]|\(\?<?[=!]|\(\?[imsu-]+\)")
_REPEAT = re.compile(r"[*+?]\+?|\{\d*,?\d*\}\+?")
_LAZY_WITHOUT_BOUND = re.compile(r"(?<!\\)(?:[*+]|,\})\?")
_SET_WITHOUT_RANGES = re.compile(r"\[-?(?:\\[^b]|[^\\^[-])*-?\]")
# After these nothing is sure: fuzzy matching, other flags, references and odd groups.
_UNSURE = re.compile(r"\{|\(\?(?!<?[=!]|[imsu-]*[:)]|P?<\w+>).*|\\[0-9gLxuUN].*")

Item = tuple[str, ...]  # an atom or a whole group, together with its repeat
_OR: Item = ("|",)


class Skeleton:
    """The skeleton of a text, and the way back from it to places in the text.

    >>> skeleton = Skeleton("R.e.e.d, Tom")
    >>> skeleton.text, skeleton.place_of(1)
    ('redtom', 2)
    """

    def __init__(self, original: str) -> None:
        self._spaced = "".join(map(_letter_or_space, original))
        self.text = _DOUBLED.sub("", self._spaced.replace(" ", ""))

    def place_of(self, index: int) -> int:
        """Returns where a letter of the skeleton began. It is quick for one near the end."""
        *_, run = islice(_RUN.finditer(self._spaced[::-1]), len(self.text) - index)
        return len(self._spaced) - run.end()


def required_literals(source: str) -> list[tuple[str, set[str]]]:
    r"""Returns the ways to look a pattern up, each as a head and some skeletons.

    Every match is a match of the head, then a text with one of the skeletons, and then the rest.
    The head is a pattern, and empty at the very start.

    >>> [(head, sorted(texts)) for head, texts in required_literals(r"\b(?:a|the) \w+ness\b")]
    [('', ['a', 'the']), ('\\b(?:a|the) \\w+', ['nes'])]
    """
    syntax = syntax_of(source)
    if any(map(_UNSURE.fullmatch, syntax)):
        return []
    items = list(_items(tuple(syntax)))
    ways = []
    for place in _places(items):
        head = "".join(map("".join, items[:place]))
        texts, _ = _beginnings(items[place:])
        if _LAZY_WITHOUT_BOUND.search(head):  # as a head it would hold the text after a match too
            break
        if len(head) <= _LONGEST_HEAD and all(map(str.strip, texts)):
            gap = r"[\W_]*" if any(text[0] == " " for text in texts) else ""
            ways.append((head + gap, {text.strip() for text in texts}))
    return ways


def _places(items: list[Item]) -> list[int]:
    """Returns the numbers of the items with which a literal may begin."""
    places = [0]
    if _OR in items:
        return places
    for number, item in enumerate(items, 1):
        texts, is_whole = _of_item(item)
        if not is_whole or len(texts) > 2:  # it ends a literal, or would multiply its spellings
            places.append(number)
            if len(places) > _MOST_PLACES:
                break
    return places


def _items(syntax: Item) -> Iterator[Item]:
    """Groups a pattern's parts into its outermost items."""
    item: list[str] = []
    depth = 0
    for part in syntax:
        if item and not depth and not _REPEAT.fullmatch(part):
            yield tuple(item)
            item = []
        item.append(part)
        depth += nesting_of(part)
    if item:
        yield tuple(item)


def _beginnings(items: list[Item]) -> tuple[set[str], bool]:
    """Returns skeletons with one of which each match begins, and whether it also ends there.

    One begins with a space if the match has something else before its first letter.
    """
    found: set[str] = set()
    are_all_whole = True
    texts = {""}  # of the alternative that is being read
    is_whole = True
    for item in [*items, _OR]:
        if item == _OR:
            found |= texts
            are_all_whole = are_all_whole and is_whole
            texts = {""}
            is_whole = True
        elif is_whole:
            following, is_whole = _of_item(item)
            if len(texts) * len(following) > _MOST and len(following) > 1 and texts != {""}:
                is_whole = False
            else:
                texts = {_joined(text, more) for text in texts for more in following}
    return found, are_all_whole


def _joined(text: str, more: str) -> str:
    """Joins two skeletons. A letter that ends one and begins the other is written once."""
    return text + more.lstrip().removeprefix(text[-1]) if text else more


def _of_item(item: Item) -> tuple[set[str], bool]:
    """Does as `_beginnings`, for one item."""
    first = item[0]
    last = item[-1]
    if len(item) > 1 and _REPEAT.fullmatch(last):
        texts, is_whole = _of_item(item[:-1])
        if last == "?" and len(item) > 2 and _REPEAT.fullmatch(item[-2]):  # it makes that one lazy
            return texts, is_whole
        is_optional = re.match(r"[*?]|\{0*[,}]", last)
        adds_nothing = last[0] == "?" or len({*"".join(texts)} - {" "}) <= 1
        if is_optional:
            texts = texts | {""}
        return texts, is_whole and adds_nothing
    if _ZERO_WIDTH.fullmatch(first):
        return {""}, True
    if _PLAIN_GROUP.fullmatch(first):
        return _beginnings(list(_items(item[1:-1])))
    members = [first]
    if _SET_WITHOUT_RANGES.fullmatch(first):
        members = re.findall(r"(?s)\\.|.", first[1:-1])
    letters = set()
    for member in members:
        if member in (r"\s", r"\W", r"\n", r"\r", r"\t", r"[^\w]"):
            letters.add(" ")
        elif re.fullmatch(r"(?s)\\\W|.", member) and first not in (".", "$"):
            letters.add(_letter_or_space(member[-1]))
        else:
            return {""}, False
    return letters, True


@lru_cache(maxsize=8192)
def _letter_or_space(character: str) -> str:
    """Returns the same letter for all that `(?i)` takes as equal, or a space if it is none."""
    letter = character.upper()[0].casefold()[0].translate(_LOOKALIKES)
    return letter if _LETTER.match(character) else " "
