"""Letters of different scripts that look alike, such as the Latin "e" and the Cyrillic "е".

They stand for each other only in a word that mixes scripts. A word that is wholly in another script
is another word: the Russian "сор" is not "cop".
"""

import unicodedata
from functools import cache, lru_cache
from importlib import resources

import regex

from logitsmith.text import folding

LATIN = frozenset({"LATIN"})

# In JSON, the "n" of a line break's escape is no letter of the word that follows it.
_ESCAPE_OR_WORD = regex.compile(rf"(?V1)\\[nrt]|{folding.WORD_PART}++")


@lru_cache(maxsize=8192)
def script_of(character: str) -> str:
    """Returns a letter's script, as the first word of its name in Unicode.

    Anything else gives "", and so do the scripts without spaces, which are mixed all the time.

    >>> [script_of(character) for character in "eе𝐞7猫"]
    ['LATIN', 'CYRILLIC', 'LATIN', '', '']
    """
    base = unicodedata.normalize("NFKD", character)[0]
    if not folding.in_word(character) or unicodedata.category(base) not in ("Lu", "Ll", "Lo"):
        return ""
    return unicodedata.name(base, "").partition(" ")[0]


def scripts_in(text: str) -> frozenset[str]:
    """Returns the scripts of a text in which letters of other scripts could be passed off."""
    if text.isascii():
        return LATIN
    return frozenset(_scripts_of(text) & _scripts_with_look_alikes())


def in_script(text: str, script: str) -> str:
    """Replaces each letter that has a look-alike in the script. The length stays the same.

    >>> in_script("сор", "LATIN") == "cop"
    True
    """
    return "".join([_look_alike(character, script) for character in text])


def with_mixed_words_in(text: str, script: str) -> str:
    """Does as `in_script`, but only to the words that mix scripts."""

    def converted(found: regex.Match[str]) -> str:
        word = found[0]
        if word.isascii() or len(_scripts_of(word)) < 2:
            return word
        return in_script(word, script)

    if text.isascii() or len(_scripts_of(text)) < 2:
        return text
    return _ESCAPE_OR_WORD.sub(converted, text)


def _scripts_of(text: str) -> set[str]:
    return set(map(script_of, set(text))) - {""}


@lru_cache(maxsize=8192)
def _look_alike(character: str, script: str) -> str:
    """Returns the script's letter that looks most like a character, or else the character."""
    decomposed = unicodedata.normalize("NFKD", character)
    base = decomposed[0]
    candidates = [letter for letter in _groups().get(base, "") if script_of(letter) == script]
    if not candidates:
        return character

    def rank(letter: str) -> tuple[bool, bool, str]:
        return not letter.isascii(), letter.isupper() != base.isupper(), letter

    best = min(candidates, key=rank)
    # A script's own letters stay, but for a rare Latin one that looks like a common one.
    if script_of(base) == script and (base.isascii() or not best.isascii()):
        return character
    composed = unicodedata.normalize("NFC", best + decomposed[1:])
    return composed if len(composed) == 1 else character


@cache
def _groups() -> dict[str, str]:
    """Returns, for each letter in the table, all the letters that look like it."""
    table = resources.files("logitsmith.text").joinpath("look_alikes.txt")
    groups: dict[str, str] = {}
    for line in table.read_text(encoding="utf-8").splitlines():
        if not line.startswith("#"):
            letters = "".join(chr(int(code, 16)) for code in line.split())
            groups.update(dict.fromkeys(letters, letters))
    return groups


@cache
def _scripts_with_look_alikes() -> set[str]:
    return set(map(script_of, _groups()))
