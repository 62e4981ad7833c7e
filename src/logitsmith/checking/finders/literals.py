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
_MOST_PLACES, _LONGEST_HEAD = 8, 1000
_LETTER = regex.compile(r"[^\W_]")
_LOOKALIKES = str.maketrans("013457l", "oieasti")  # so that `[e3]+` repeats a single letter
_DOUBLED, _RUN = re.compile(r"(.)(?=\1)"), re.compile(r"([^ ])(?: *\1)*")
_PLAIN_GROUP = re.compile(r"\(|\(\?[imsu-]*:|\(\?P?<\w+>")
_ZERO_WIDTH = re.compile(r"\^|\\[AbmM]|\(\?<?[=!]|\(\?[imsu-]+\)")
_REPEAT = re.compile(r"[*+?]\+?|\{\d*,?\d*\}\+?")
_LAZY_WITHOUT_BOUND = re.compile(r"(?<!\\)(?:[*+]|,\})\?")
_SET_WITHOUT_RANGES = re.compile(r"\[-?(?:\\[^b]|[^\\^[-])*-?\]")
# After these nothing is sure: fuzzy matching, other flags, references and odd groups.
_UNSURE = re.compile(r"\{|\(\?(?!<?[=!]|[imsu-]*[:)]|P?<\w+>).*|\\[0-9gLxuUN].*")

Item = tuple[str, ...]  # an atom or a whole group, together with its repeat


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
    # A literal may begin after an item that ends one, or that would multiply its spellings.
    places = (
        n for n, (texts, whole) in enumerate(map(_of_item, items), 1) if not whole or len(texts) > 2
    )
    ways = []
    for place in [0] if ("|",) in items else [0, *islice(places, _MOST_PLACES)]:
        head, texts = "".join(map("".join, items[:place])), _beginnings(items[place:])[0]
        if _LAZY_WITHOUT_BOUND.search(head):  # as a head it would hold the text after a match too
            break
        if len(head) <= _LONGEST_HEAD and all(map(str.strip, texts)):
            gap = r"[\W_]*" if any(text[0] == " " for text in texts) else ""
            ways.append((head + gap, {text.strip() for text in texts}))
    return ways


def _items(syntax: Item) -> Iterator[Item]:
    item: list[str] = []
    depth = 0
    for part in syntax:
        if item and not depth and not _REPEAT.fullmatch(part):
            yield tuple(item)
            item = []
        item.append(part)
        depth += nesting_of(part)
    yield from [tuple(item)] if item else []


def _beginnings(items: list[Item]) -> tuple[set[str], bool]:
    """Returns skeletons with one of which each match begins, and whether it also ends there.

    One begins with a space if the match has something else before its first letter.
    """
    found, texts, is_whole, all_whole = set[str](), {""}, True, True
    for item in [*items, ("|",)]:
        if item == ("|",):
            found, texts, is_whole, all_whole = found | texts, {""}, True, all_whole and is_whole
        elif is_whole:
            following, is_whole = _of_item(item)
            if len(texts) * len(following) > _MOST and len(following) > 1 and texts != {""}:
                following, is_whole = {""}, False
            texts = {_joined(text, more) for text in texts for more in following}
    return found, all_whole


def _joined(text: str, more: str) -> str:
    return text + more.lstrip().removeprefix(text[-1]) if text else more


def _of_item(item: Item) -> tuple[set[str], bool]:
    first, last = item[0], item[-1]
    if len(item) > 1 and _REPEAT.fullmatch(last):
        texts, is_whole = _of_item(item[:-1])
        if last == "?" and len(item) > 2 and _REPEAT.fullmatch(item[-2]):  # it makes that one lazy
            return texts, is_whole
        is_optional = re.match(r"[*?]|\{0*[,}]", last)
        adds_nothing = last[0] == "?" or len({*"".join(texts)} - {" "}) <= 1
        return texts | {""} if is_optional else texts, is_whole and adds_nothing
    if _ZERO_WIDTH.fullmatch(first):
        return {""}, True
    if _PLAIN_GROUP.fullmatch(first):
        return _beginnings(list(_items(item[1:-1])))
    members = (
        re.findall(r"(?s)\\.|.", first[1:-1]) if _SET_WITHOUT_RANGES.fullmatch(first) else [first]
    )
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
