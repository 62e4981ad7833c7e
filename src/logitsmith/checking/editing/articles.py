"""Mends English articles: "a" or "an", and one where there would be two."""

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
_LEADING_ARTICLE = re.compile(r"(?i:the|an?) (?=\w)")
# "that" and "her" are left out, since a phrase with its own article can follow them.
_DETERMINER_AT_END = re.compile(r"(?<![\w'’.-])(?i:the|an?|my|your|his|its|our|their) [*_]*\Z")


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


def without_second_article(before: str, value: str) -> str:
    """Returns a value without its own article, if the text before it ends with one.

    >>> without_second_article("Take the ", "the city"), without_second_article("In ", "the city")
    ('city', 'the city')
    """
    own = _LEADING_ARTICLE.match(value)
    return value[own.end() :] if own and _DETERMINER_AT_END.search(before[-16:]) else value
