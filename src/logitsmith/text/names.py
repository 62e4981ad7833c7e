"""Tells names and links from words, in text that has no markup round them."""

from collections.abc import Sequence
from os.path import commonprefix

import regex

from logitsmith.text.folding import UNSPACED

# These are character classes in the syntax of regex's version 1.
_LETTER = rf"[[\p{{L}}\p{{M}}]--[{UNSPACED}]]"
_LETTER_OR_DIGIT = rf"[{_LETTER}\p{{Nd}}]"
NAME_CHARACTER = rf"[{_LETTER_OR_DIGIT}_./:@$#=+~%\-]"
LINK_CHARACTER = rf"[{_LETTER_OR_DIGIT}[!-~]--[<>\"`|\[\]\\]]"

_USUAL_DOMAINS = "com|org|net|edu|gov|io|dev|app|ai|co|info|eu|uk|de|fr"
_LINK_START = regex.compile(
    r"(?V1i)(?<![a-z0-9])(?:[a-z][a-z0-9+]{0,15}://|www\.|mailto:)(?=[\w/])"
    rf"|(?<![a-z0-9.\-/])(?:[a-z0-9\-]++\.)+(?:{_USUAL_DOMAINS})(?![\w\-]|\.\w)"
    r"|(?<![\w.\-/])(?:localhost|\d{1,3}(?:\.\d{1,3}){3})(?::\d+)?/"
    r"|(?<![\w.%+\-])_*+\K[\w.%+\-]++@[\w\-]++\.\w"
)
_USUAL_FOLDERS = "src|lib|bin|etc|usr|var|tmp|docs|tests|api|origin"
_NO_WORD = regex.compile(
    rf"""(?V1x)
      {_LETTER_OR_DIGIT} (?: (?:\\?_)++ | :: | = | @ | \\ ) {_LETTER_OR_DIGIT}  # IP_LIST, a=b
    | {_LETTER_OR_DIGIT} \. {_LETTER}{_LETTER_OR_DIGIT}                    # os.path, but not e.g.
    | {_LETTER_OR_DIGIT}{{3}} \. {_LETTER}                                 # main.c
    | ^ _*+ (?: --? | [$@\#.] ) {_LETTER}                                  # --force, $HOME, .env
    | ^ _*+ (?: \.{{0,2}} | ~ ) / [{_LETTER}.]                             # ./run, /login
    | ^ _*+ (?: {_USUAL_FOLDERS} ) /                                       # src/auth, not and/or
    | / [^/]++ / | ^ [A-Za-z]:\\                                           # a/b/c, C:\Users
    """
)
_CLOSING_PUNCTUATION = ".,;:!?*_~'"


def link_start_in(run: str) -> int | None:
    """Returns where a URL or a mail address begins in a run of name characters, if one does.

    >>> [link_start_in(run) for run in ("see:https://a.example", "me@a.example", "os.path")]
    [4, 0, None]
    """
    found = _LINK_START.search(run)
    return found.start() if found else None


def is_plainly_no_word(run: str) -> bool:
    """Whether a run of name characters is the name of a variable, a file or an option.

    >>> [run for run in "IP_LIST src/a --force e.g. and/or 3.5".split() if is_plainly_no_word(run)]
    ['IP_LIST', 'src/a', '--force']
    """
    return bool(_NO_WORD.search(run))


def without_closing_punctuation(name: str) -> str:
    """Returns a name or a link without the marks after it that belong to its sentence.

    >>> without_closing_punctuation("https://a.example/Nile_(river)).")
    'https://a.example/Nile_(river)'
    """
    surplus = name.count(")") - name.count("(")
    name = name.rstrip(_CLOSING_PUNCTUATION)
    while surplus > 0 and name.endswith(")"):
        name = name[:-1].rstrip(_CLOSING_PUNCTUATION)
        surplus -= 1
    return name


def shared_start(texts: Sequence[str]) -> str:
    """Returns the longest text with which they all begin.

    >>> shared_start(["acme.com/help", "acme.com/home"])
    'acme.com/h'
    """
    return commonprefix(texts)  # noqa: RUF071 (they are no paths)
