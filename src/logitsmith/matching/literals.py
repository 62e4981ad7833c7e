"""Finds the literal text that every match of a pattern must hold."""

import re
from collections.abc import Iterator

from logitsmith.matching.patterns import syntax_of

_MOST = 256  # literals for one pattern
_FLAGS = re.compile(r"\(\?[aimsu]+\)")
_PLAIN_GROUP = re.compile(r"\(|\(\?[aimsu-]*:")
_LOOKAROUNDS = ("(?=", "(?!", "(?<=", "(?<!")
_ZERO_WIDTH = ("^", r"\A", r"\b", r"\m", r"\M")
_REPEAT = re.compile(r"[*+?]\+?|\{\d*,?\d*\}\+?")
# After these nothing is sure: fuzzy matching, full case folding, references and odd groups.
_UNSURE = re.compile(r"\{|\(\?(?![=!]|<[=!]|[aimsu-]*[:)]).*|\\[0-9gLxuUN].*")


def required_literals(source: str) -> tuple[str, set[str]] | None:
    r"""Returns a head and some texts: each match is one of the head, one of the texts, and more.

    The head is a pattern, and empty if it matches no characters. Case is not told apart.

    >>> head, texts = required_literals(r"\b(?:un)?do(?:es|ne)\b")
    >>> head, sorted(texts)
    ('', ['does', 'done', 'undoes', 'undone'])
    >>> required_literals(r"(?i)\w+ly so")
    ('(?i)\\w+', {'ly so'})
    """
    syntax = syntax_of(source)
    flags = syntax.pop(0) if _FLAGS.fullmatch(syntax[0]) else ""
    if any(map(_UNSURE.fullmatch, syntax)) or _has_odd_group(syntax):
        return None
    if "" not in (texts := _beginnings(syntax)[0]):
        return "", texts
    items = list(_items(syntax))
    for count in range(1, len(items)) if ["|"] not in items else ():
        head, rest = (
            [part for item in some for part in item] for some in (items[:count], items[count:])
        )
        if min(map(len, texts := _beginnings(rest)[0])) > 1:
            return flags + "".join(head), texts
    return None


def _has_odd_group(syntax: list[str]) -> bool:
    """A named group or the like comes apart into `(` and `?`. Flags may only come first."""
    return any(
        (part == "(" and following[0] == "?") or _FLAGS.fullmatch(part)
        for part, following in zip(syntax, [*syntax[1:], " "], strict=True)
    )


def _items(syntax: list[str]) -> Iterator[list[str]]:
    """Yields each atom or whole group, together with its repeat."""
    item: list[str] = []
    depth = 0
    for part in syntax:
        if item and not depth and not _REPEAT.fullmatch(part):
            yield item
            item = []
        item.append(part)
        depth += (part[0] == "(") - (part == ")")
    yield from [item] if item else []


def _beginnings(syntax: list[str]) -> tuple[set[str], bool]:
    """Returns texts with one of which each match begins, and whether they are all the matches."""
    found, texts, is_whole, all_whole = set[str](), {""}, True, True
    for item in [*_items(syntax), ["|"]]:
        if item == ["|"]:
            found, texts, is_whole, all_whole = found | texts, {""}, True, all_whole and is_whole
        elif is_whole:
            following, is_whole = _of_item(item)
            if len(texts) * len(following) > _MOST and texts != {""}:
                following, is_whole = {""}, False
            texts = {text + more for text in texts for more in following}
    return found, all_whole


def _of_item(item: list[str]) -> tuple[set[str], bool]:
    first, last = item[0], item[-1]
    if len(item) > 1 and _REPEAT.fullmatch(last):
        if len(item) > 2 and _REPEAT.fullmatch(item[-2]):  # the `?` that makes a repeat lazy
            return _of_item(item[:-1])
        texts, is_whole = _of_item(item[:-1])
        is_optional = re.match(r"[*?]|\{0*[,}]", last)
        return texts | {""} if is_optional else texts, is_whole and last[0] == "?"
    if first in _ZERO_WIDTH or first in _LOOKAROUNDS:
        return {""}, True
    if _PLAIN_GROUP.fullmatch(first):
        return _beginnings(item[1:-1])
    if re.fullmatch(r"[^.$]|\\\W", first):
        return {first[-1]}, True
    if re.fullmatch(r"\[[^]\\^[-]{1,8}\]", first):
        return set(first[1:-1]), True
    return {""}, False
