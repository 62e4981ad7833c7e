"""The form in which phrases are compared, and what counts as the edge of a word."""

import unicodedata
from array import array
from collections.abc import Container, Sequence
from functools import lru_cache
from typing import NamedTuple

import regex

TATWEEL = "\u0640"  # stretches an Arabic word, and is no part of it
_INVISIBLE = r"\p{Default_Ignorable_Code_Point}"
_SPACE = r"[\s\x1c-\x1f]"
_UNSPACED_SCRIPTS = (
    "Han Hiragana Katakana Bopomofo Yi Thai Lao Khmer Myanmar Tibetan Javanese Balinese "
    "Tai_Le New_Tai_Lue Tai_Tham Tai_Viet"
)
UNSPACED = "".join(rf"\p{{Script={name}}}" for name in _UNSPACED_SCRIPTS.split())
_KANA_MARKS = r"\u3099\u309a\u30fc\uff70\uff9e\uff9f"

_WORD = regex.compile(
    rf"(?V1)[[\p{{L}}\p{{Nd}}\p{{Mn}}\p{{Mc}}]--[{UNSPACED}{_KANA_MARKS}{_INVISIBLE}]]"
)
_LETTER = r"[[\p{L}\p{Nd}]--ʼ]"
_EXTENDS = rf"\p{{M}}\uff9e\uff9f{_INVISIBLE}"
_SPACED = rf"[{_LETTER}--[{UNSPACED}{_KANA_MARKS}{_INVISIBLE}]]"
WORD_PART = rf"[{_SPACED}{_EXTENDS}]"  # in the syntax of regex's version 1
# A word, or one character of a script without spaces, with its marks and what is invisible in it.
WORDS = regex.compile(
    rf"(?V1){_SPACED}[a-z]*+{WORD_PART}*+|[{_LETTER}--{_INVISIBLE}][{_EXTENDS}]*+"
)
# Skips invisible characters, then takes a run of spaces or a character with its marks.
_UNIT = regex.compile(
    rf"(?V1)(?!{_INVISIBLE})(?:{_SPACE}(?:{_INVISIBLE}*+{_SPACE})*"
    rf"|(?s:.)(?:{_INVISIBLE}*+\p{{M}})*)"
)
# Takes at once a stretch in which each character is a unit, as most of any text is.
_SIMPLE = rf"[^\p{{M}}{_INVISIBLE}\s\x1c-\x1f]"
_JOINS = rf"[\p{{M}}{_INVISIBLE}]"
_STRETCH_OR_UNIT = regex.compile(
    rf"(?V1)((?:{_SIMPLE}{{1,256}}(?!{_JOINS})|[ \n](?={_SIMPLE})){{1,256}}+)"
    rf"|{_UNIT.pattern.removeprefix('(?V1)')}"
)
_LONG_UNIT = regex.compile(rf"[\p{{M}}{_INVISIBLE}]|{_SPACE}{{2}}")
# Arabic's vowel marks and tatweel, and Hebrew's points. Hamza and madda make other letters.
_OPTIONAL = r"[[\p{Mn}&&[\u0591-\u05c7\u0610-\u06ed\u08d3-\u08ff]--[\u0653-\u0655]]\u0640]"
_DROP = regex.compile(rf"(?V1){_INVISIBLE}|{_OPTIONAL}")
# Half- and full-width forms, mathematical letters, and the shapes that Hebrew and Arabic letters
# take in old encodings.
_FORMS = regex.compile(r"[\ufb1d-\ufdfb\ufe70-\ufefc\uff01-\uffee\p{Decomposition_Type=Font}]")
_ALEF = "\u0627"
_WASLA = "\u0671"  # an alef with an optional mark
_VARIANT = regex.compile(rf"(?V1){_FORMS.pattern}|{_OPTIONAL}|{_WASLA}")
_ACCENTS = regex.compile(r"(?<=[\p{Script=Latin}\p{Script=Greek}])\p{Mn}+")
_ACCENTS_OR_STRESS = regex.compile(r"(?<=[\p{Latin}\p{Greek}\p{Cyrillic}])\p{Mn}+")
_PUNCTUATION = str.maketrans("‘’‚‛ʼ“”„‟‐‑", "'''''\"\"\"\"--")
_STROKES = str.maketrans("ıłøđħŁØĐĦ", "ilodhLODH")
_ASCII_SPACES = bytes.maketrans(b"\t\n\v\f\r\x1c\x1d\x1e\x1f", b" " * 9)


class Folded(NamedTuple):
    """Folded text. `starts` and `ends` say where each of its characters came from."""

    text: str
    starts: Sequence[int]
    ends: Sequence[int]
    gaps: Container[int] = ()  # the positions at which invisible characters were dropped


def fold(text: str) -> str:
    """Returns the text in lower case and decomposed, without anything invisible or optional.

    Its quotes are straight, its letters have their usual forms, and its spaces are single.
    """
    folded = _fold_plain(text)
    if folded:
        return folded
    if _LONG_UNIT.search(text):
        return "".join(map(_fold_unit, _UNIT.findall(text)))
    return "".join(map(_fold_short_unit, text))


def fold_word(word: str) -> str:
    """Folds one of `WORDS`."""
    return word.lower() if word.isascii() else fold(word)


def fold_from(text: str, start: int) -> Folded:
    """Folds the text from `start` on, and keeps track of where each character came from."""
    folded = _fold_plain(text[start:])
    if folded:
        return Folded(folded, range(start, len(text)), range(start + 1, len(text) + 1))
    parts: list[str] = []
    starts = array("q")
    ends = array("q")
    gaps = set()
    for found in _STRETCH_OR_UNIT.finditer(text, start):
        first, end = found.span()
        if first > start:
            gaps.add(len(starts))
        if not found.lastindex:
            part = _fold_unit(found[0])
            parts.append(part)
            starts.extend([first] * len(part))
            ends.extend([end] * len(part))
        else:
            part, places = _fold_stretch(found[0], first)
            parts.append(part)
            if places is None:
                starts.fromlist(list(range(first, end)))
                ends.fromlist(list(range(first + 1, end + 1)))
            else:
                starts.fromlist(places)
                ends.fromlist([at + 1 for at in places])
        start = end
    return Folded("".join(parts), starts, ends, gaps)


def as_written(text: str, start: int) -> Folded:
    """Like `fold_from`, for exact entries: nothing is changed."""
    return Folded(text[start:], range(start, len(text)), range(start + 1, len(text) + 1))


def spellings(entry: str) -> list[str]:
    """The folded forms that an entry matches: itself, and without its accents."""
    folded = fold(entry)
    if folded.isascii():
        return [folded]
    bare = _ACCENTS.sub("", folded)
    return list(dict.fromkeys((folded, bare, bare.translate(_STROKES))))


def without_accents(text: str) -> str:
    """Takes the accents and strokes from Latin, Greek and Cyrillic letters, and keeps their case.

    >>> without_accents("Łódź, París")
    'Lodz, Paris'
    """
    bare = _ACCENTS_OR_STRESS.sub("", unicodedata.normalize("NFD", text))
    return unicodedata.normalize("NFC", bare).translate(_STROKES)


def needs_exact(entry: str) -> bool:
    """Whether folding would make it far too wide: a blank line any space, and "Ａ" any "a".

    That is so if nothing is left of it, or if a form or an optional mark is all that sets it apart
    from punctuation or a single letter.
    """
    if entry.isascii():
        return entry.isspace()
    folded = fold(entry)
    letters = min(sum(map(str.isalnum, text)) for text in (entry, folded))
    return not folded.strip() or (letters <= 1 and bool(_VARIANT.search(entry)))


def without_last_marks(folded: str) -> str:
    """Drops the final accents. More text could still put another accent in front of them."""
    end = len(folded)
    while end > 1 and unicodedata.combining(folded[end - 1]):
        end -= 1
    return folded[:end]


def composes(folded: str, following: str) -> bool:
    """Whether `following` belongs to the last character, as the tilde does in a decomposed ñ."""
    if following.isascii():
        return False
    before = unicodedata.normalize("NFC", folded)
    return len(unicodedata.normalize("NFC", before + following)) == len(before)


@lru_cache(maxsize=8192)
def in_word(character: str) -> bool:
    """Whether this is a letter, digit or mark of a script that puts spaces between words."""
    return bool(_WORD.match(character.translate(_PUNCTUATION)))


def _fold_plain(text: str) -> str | None:
    """The common case, in which every character folds to one."""
    if not text.isascii():
        return None
    folded = text.encode().translate(_ASCII_SPACES).decode().lower()
    return None if "  " in folded else folded


def _fold_stretch(stretch: str, start: int) -> tuple[str, list[int] | None]:
    """Returns it folded, and where each character came from, unless each stayed one."""
    folded = _fold_plain(stretch)
    if folded:
        return folded, None
    parts = list(map(_fold_short_unit, stretch))
    folded = "".join(parts)
    if len(folded) == len(stretch) and all(parts):
        return folded, None
    return folded, [at for at, part in enumerate(parts, start) for _ in part]


def _fold_unit(unit: str) -> str:
    return _fold_short_unit(unit) if len(unit) <= 4 else _fold_short_unit.__wrapped__(unit)


@lru_cache(maxsize=8192)
def _fold_short_unit(unit: str) -> str:
    if unit[0].isspace():
        return " "
    usual = _FORMS.sub(lambda form: unicodedata.normalize("NFKD", form[0]), unit)
    decomposed = unicodedata.normalize("NFD", _DROP.sub("", usual).replace(_WASLA, _ALEF))
    folded = unicodedata.normalize("NFD", decomposed.casefold())
    return folded.replace("i\u0307", "i").translate(_PUNCTUATION)  # İ folds to i with a dot
