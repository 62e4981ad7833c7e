r"""Rewrites Vale's patterns, so that they find in a reply what Vale finds in a Markdown file.

Vale searches one block at a time, such as a paragraph or a list's item, without the marks that
begin it. Our patterns search the whole text as it is written. So an anchor has to pass over those
marks, and a part such as `\s` has to stop at a block's end.
"""

import re
from typing import Literal

import regex

from logitsmith.checking.finders.patterns import syntax_of

Unit = Literal["file", "block", "sentence"]  # what Vale searches at a time

_OPENING_MARK = r"[ \t>#*_]|[-+] |\d+[.)] "
_CLOSING_MARK = r"[ \t*_]"
_LINE_START = rf"(?<=(?m:^|\|)(?:{_OPENING_MARK})*)(?!{_OPENING_MARK})"
_LINE_END = rf"(?<!{_CLOSING_MARK})(?={_CLOSING_MARK}*(?m:$|\|))"
# A block goes on in the next line if that begins with a letter, except after a heading.
_BLOCK_START = rf"{_LINE_START}(?<!(?m:^)[^#\n].*\n *)"
_BLOCK_END = rf"{_LINE_END}(?!(?<!(?m:^)#.*)\n *\p{{L}})"
_BREAK_BETWEEN_BLOCKS = r"\n(?:(?! *\p{L})|(?<=(?m:^)(?:#.*)?\n))"
_AFTER_SENTENCE = r"(?<=[.!?][\"”)*_]*)"
_SENTENCE_START = r"(?<=[.!?][\"”)*_]*\s+[*_]*)(?![\s*_])"
_SENTENCE_END = rf"{_AFTER_SENTENCE}(?=\s)"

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
        breaks.append(rf"{_AFTER_SENTENCE}\s")
    if not breaks:
        return characters
    return f"(?:(?!{'|'.join(breaks)}){characters})"
