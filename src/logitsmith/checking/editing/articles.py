"""Chooses between the English "a" and "an"."""

import re

# "a" and "an" are words of other languages too, where they must stay as they are.
_ENGLISH = re.compile(
    r"\b(?:I|(?i:and|of|is|are|was|were|it|its|you|your|we|she|his|her|our|for|have|had|not|but|if|"
    r"to|at|by|from|can|like|just|be|get|need|use|add|make|create|set|how|please))\b"
    r"|(?i:\b(?:th[aeiou]|wh)|(?:ing|ly|ght)\b)"
)
_VOWEL_SOUND = re.compile(
    r"[AEFHILMNORSX](?:\b|[B-DF-HJ-NP-TV-Z]|[A-Z]\b)|8|1[18]\b|"
    r"(?!U(?:\b|[A-Z]\b|[B-DF-HJ-NP-TV-Z]{2}))"
    r"(?i:(?!eu|ewe|one\b|once|u[bkrstv][aeiou]|uni(?![dmn])|unani)[aeiou]|hour|hon[eo]|heir)"
)


def is_english(text: str) -> bool:
    """Whether a text has a word that the languages which also write "a" or "an" lack."""
    return bool(_ENGLISH.search(text))


def article_before(following: str, article: str) -> str:
    """Returns "a" or "an" as a text needs it, in the letter case of the article that stood there.

    >>> article_before("*hour*", "A"), article_before("user", "an")
    ('An', 'a')
    """
    word = following.lstrip(' *_~`"“(')
    if not (word[:1].isalnum() and word[0].isascii()):
        return article
    if not _VOWEL_SOUND.match(word):
        return article[0]
    return "AN" if article == "AN" else f"{article[0]}n"
