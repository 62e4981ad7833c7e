"""Finds the words of a text as a person, or a word processor, counts them."""

from collections.abc import Iterator

import regex

from logitsmith.text.folding import UNSPACED

_CHINESE_OR_JAPANESE = r"\p{Han}\p{Hiragana}\p{Katakana}ー"
_LETTER = r"[\p{L}\p{N}]"
_PARTS_WORDS = rf"\s—…|{UNSPACED}ー\u3000-\u303f！（），：；？"
_WORD = regex.compile(
    rf"(?V1)[{_LETTER}&&[{_CHINESE_OR_JAPANESE}]]"
    # Thai and its neighbours would need a dictionary. Their words have about four letters.
    rf"|(?:[{_LETTER}&&[{UNSPACED}]]\p{{M}}*+){{1,4}}"
    rf"|{_LETTER}(?:(?!\-\-)[^{_PARTS_WORDS}])*+"
)


def words_in(text: str, start: int = 0, end: int | None = None) -> Iterator[tuple[int, int]]:
    """Yields the span of each word. In Chinese and Japanese each character is one.

    >>> text = "It's a well-known fact—3.5 **or so** - 你好"
    >>> [text[start:end] for start, end in words_in(text)]
    ["It's", 'a', 'well-known', 'fact', '3.5', 'or', 'so**', '你', '好']
    """
    return (word.span() for word in _WORD.finditer(text, start, end))


def count_words(text: str, start: int = 0, end: int | None = None) -> int:
    return len(_WORD.findall(text, start, end))


def has_word(text: str, start: int = 0) -> bool:
    return _WORD.search(text, start) is not None
