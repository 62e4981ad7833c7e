"""Tells the matches of a rewording that an editor would pass over."""

import re

from logitsmith.checking.match import Match

_BLANK_LINE = re.compile(r"\n[ \t>\r]*\n")
_HEADING = re.compile(r"[ \t>]*#{1,6}[ \t]")
_LONGEST_HEADING = 256  # characters


def spans_blocks(text: str, match: Match) -> bool:
    """Whether a phrase's words stand in two paragraphs, or in a heading and the line below it."""
    matched = text[match.start : match.end]
    if not match.entry.is_phrase or "\n" in match.entry.text or "\n" not in matched.strip():
        return False
    line_so_far = text[max(match.start - _LONGEST_HEADING, 0) : match.start].rpartition("\n")[2]
    return bool(_BLANK_LINE.search(matched) or _HEADING.match(line_so_far))


def stands_in_its_value(text: str, match: Match) -> bool | None:
    """Whether the text already has the value there, as "Visual Studio Code" has for "Code".

    Returns None if that depends on text which has yet to come.
    """
    matched = text[match.start : match.end].lower()
    value = match.entry.effect.value.strip().lower()
    if len(value) <= len(matched) or not any(map(str.isalnum, matched)):
        return False
    is_open = False
    for found in re.finditer(re.escape(matched), value):
        start = match.start - found.start()
        written = text[start : start + len(value)].lower() if start >= 0 else None
        if written == value:
            return True
        is_open = is_open or (written is not None and value.startswith(written))
    return None if is_open else False
