"""The Markdown marks that can stand inside a phrase: emphasis, backticks, escapes and a quote's >.

A mark is hidden by putting an invisible character in its place. Positions then stay as they are,
and folding skips the mark but keeps it as a word edge. What could still become a mark, at the end
of a text, is hidden too, so that the words before it are held.
"""

import re

import regex

HIDDEN = "\u2063"
CHARACTERS = "*_~`>\\"

_ANY = re.compile(f"[{re.escape(CHARACTERS)}]")
_ESCAPE = re.compile(r"\\([!-/:-@\[-`{-~\r\n]|\Z)")
_LETTER_OR_DIGIT = r"[\p{L}\p{N}\p{M}]"
_MARK = regex.compile(
    r"(?P<literal>"
    rf"(?<={_LETTER_OR_DIGIT})(?:{HIDDEN}?_)++(?={_LETTER_OR_DIGIT})"  # file_name
    rf"|(?<!\S)(?:{HIDDEN}?[*_~])++(?=\s)"  # a bullet, an operator or a blank
    rf"|(?<=\d){HIDDEN}?[*~](?=\d)"  # 2*3
    r")"
    r"|[*_~`]"
)
_QUOTE = re.compile(r"^(?:[ \t]*+>)++", re.MULTILINE)
_RUN = re.compile(r"\\.|([*_~`])\1*")


def has_any(text: str, start: int = 0) -> bool:
    """Whether the text has a character from `start` on that could be a mark."""
    return bool(_ANY.search(text, start))


def without_escapes(text: str) -> str:
    """Hides the backslashes that escape something."""
    return _ESCAPE.sub(rf"{HIDDEN}\1", text)


def without_marks(text: str) -> str:
    r"""Hides all the marks.

    >>> without_marks(r"> **Set** my\_var to 2 * 3").replace(HIDDEN, "")
    ' Set my_var to 2 * 3'
    """
    unquoted = _QUOTE.sub(lambda quote: quote[0].replace(">", HIDDEN), without_escapes(text))
    return _MARK.sub(lambda found: found["literal"] or HIDDEN, unquoted)


def without_possible_marks(text: str) -> str:
    """Hides each character that could be a mark, for a text whose surroundings are not known."""
    return _ANY.sub(HIDDEN, text)


def open_marks(text: str, end: int) -> str:
    """Returns the emphasis marks and backticks that are open at `end`, the outermost first.

    >>> open_marks("**So** it is _a `b c`_", 18)
    '_`'
    """
    hidden = without_marks(text)
    opened = ""
    for run in _RUN.finditer(text, 0, end):
        mark = run[1]
        if not mark or hidden[run.start()] != HIDDEN:
            continue
        follows_text = text[run.start() - 1 : run.start()].strip()
        precedes_text = not text[run.end() : run.end() + 1].isspace()
        if follows_text and opened.endswith(mark):
            still_open = max(len(opened.rstrip(mark)), len(opened) - len(run[0]))
            opened = opened[:still_open]
        elif precedes_text:
            opened += run[0]
    return opened
