r"""Rewrites Vale's patterns, so that they find in a reply what Vale finds in a Markdown file.

Vale searches one block at a time, such as a paragraph or a list's item, without the marks that
begin it. Our patterns search the whole text as it is written. So an anchor has to pass over those
marks, and a part such as `\s` has to stop at a block's end.
"""

import re
from functools import partial
from typing import Literal

import regex

from logitsmith.checking.finders.patterns import compile_pattern, in_time, syntax_of

Unit = Literal["file", "block", "sentence"]  # what Vale searches at a time

_OPENING_MARK = r"[ \t>#*_]|[-+] |\d+[.)] "
_CLOSING_MARK = r"[ \t*_]"
_LINE_START = rf"(?<=(?m:^|\|)(?:{_OPENING_MARK})*)(?!{_OPENING_MARK})"
_LINE_END = rf"(?<!{_CLOSING_MARK})(?={_CLOSING_MARK}*(?m:$|\|))"
# A block goes on in the next line if that begins with a letter, except after a heading.
_BLOCK_START = rf"{_LINE_START}(?<!(?m:^)[^#\n].*\n *)"
_BLOCK_END = rf"{_LINE_END}(?!(?<!(?m:^)#.*)\n *\p{{L}})"
_BREAK_BETWEEN_BLOCKS = r"\n(?:(?! *\p{L})|(?<=(?m:^)(?:#.*)?\n))"
_FULL_STOP = r'[.!?]["”)*_]*'
_SENTENCE_START = rf"(?<={_FULL_STOP}\s+[*_]*)(?![\s*_])"
_SENTENCE_END = rf"(?=\s)(?<={_FULL_STOP})"
_BREAK_BETWEEN_SENTENCES = rf"\s(?<={_FULL_STOP}\s)"
# The blocks other than paragraphs, by Vale's names for them, and the marks that begin their lines.
BLOCK_MARKS = {
    "heading": "#+ ",
    "list": r"(?:[-*+]|\d+[.)])(?= )",
    "blockquote": ">",
    "table": r"\|",
}
_NOT_AT_MARK = r"(?!(?=[-*+#] |\d+[.)] )(?<=(?m:^)[ \t]*[\d#]*))"
_MARKED_LINES = ["- A", "* A", "+ A", "# A", *(f"{number}. A" for number in range(1, 13))]

_SET = re.compile(r"(?s)\.|\[.*\]|\\[sDW]|\\[pP]\{.*\}")
_MULTILINE_FLAG = re.compile(r"\(\?[a-z]*m[a-z]*[-:)]")
_DOT_ALL_FLAG = re.compile(r"\(\?[a-z]*s[a-z]*[-:)]")


def translated(pattern: str, unit: Unit, *, is_multiline: bool) -> str:
    """Returns a pattern, or a piece of one, in our syntax and confined to Vale's unit.

    `is_multiline` says whether `^` and `$` hold at each line, as they do in Vale's tokens.
    """
    parts = []
    flags = ""
    for part in syntax_of(_in_our_dialect(pattern)):
        if _MULTILINE_FLAG.fullmatch(part):
            is_multiline = True
        if _DOT_ALL_FLAG.fullmatch(part):
            flags = "(?s)"
        if part in ("^", "$"):
            parts.append(_anchor(part == "^", unit, is_multiline))
        elif part in (r"\A", r"\z", r"\Z"):
            parts.append(_anchor(part == r"\A", unit, is_multiline=False))
        elif part == r"\B":  # which our patterns may not have
            parts.append(r"(?!\b)")
        elif unit != "file" and _SET.fullmatch(part):
            parts.append(_confined(part, flags, unit))
        else:
            parts.append(part)
    return "".join(parts)


def outside_of(blocks: list[str]) -> str:
    """Returns an assertion that a place is in none of these kinds of block."""
    marks = "|".join(BLOCK_MARKS[block] for block in blocks)
    return rf"(?<!(?m:^)[ \t]*(?:{marks}).*)" if marks else ""


def past_marks(pattern: str) -> str:
    r"""Keeps a pattern such as `\d` from matching a list's own number or bullet."""
    compiled = compile_pattern(pattern)
    if any(in_time(pattern, partial(_begins, compiled, line)) for line in _MARKED_LINES):
        return f"{_NOT_AT_MARK}(?:{pattern})"
    return pattern


def _begins(pattern: regex.Pattern[str], text: str, seconds: float) -> bool:
    return bool(pattern.match(text, timeout=seconds))


def _in_our_dialect(pattern: str) -> str:
    """Respells the escapes that Python's `regex` does not know."""

    def respelt(escape: re.Match[str]) -> str:
        if escape["code"]:
            return rf"\U{escape['code']:0>8}"
        if escape["group"]:
            return rf"\g<{escape['group']}>"
        return escape[0]

    return re.sub(r"\\(?:x\{(?P<code>[0-9a-fA-F]{1,6})\}|k<(?P<group>\w+)>|.)", respelt, pattern)


def _anchor(is_start: bool, unit: Unit, is_multiline: bool) -> str:
    """Returns what stands for `^` or for `$`."""
    if unit == "file":
        start, end = ("(?m:^)", "(?m:$)") if is_multiline else (r"\A", r"\Z")
    else:
        start, end = (_LINE_START, _LINE_END) if is_multiline else (_BLOCK_START, _BLOCK_END)
    if unit == "sentence":
        start += f"|{_SENTENCE_START}"
        end += f"|{_SENTENCE_END}"
    return f"(?:{start})" if is_start else f"(?:{end})"


def _confined(characters: str, flags: str, unit: Unit) -> str:
    """Keeps a set of characters from matching the space between two of Vale's units."""
    try:
        compiled = regex.compile(flags + characters)
    except regex.error:  # the whole pattern will be refused, with the cause
        return characters
    breaks = []
    if compiled.match("\n"):
        breaks.append(_BREAK_BETWEEN_BLOCKS)
    if unit == "sentence" and compiled.match(" "):
        breaks.append(_BREAK_BETWEEN_SENTENCES)
    if not breaks:
        return characters
    return f"(?:(?!{'|'.join(breaks)}){characters})"
