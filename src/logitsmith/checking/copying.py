"""Tells whether a model is copying code, a link or an argument from its chat.

A ban must not bend such a copy. Any other text in its place would be a path that does not exist, or
a line that is not in the file, and nobody would be told.
"""

import re
from typing import NamedTuple

import regex

from logitsmith.checking.match import Entry
from logitsmith.checking.sources import Sources
from logitsmith.checking.views.markdown_view import MarkdownView
from logitsmith.checking.views.regions import Line
from logitsmith.text import names, utf8

_NAME_BEFORE = regex.compile(r"(?r)[\w./\\@-]*")
_NAME_AFTER = regex.compile(r"[\w./\\@-]*")
_WORD_BEFORE = regex.compile(r"(?r)\w{0,32}")
_LETTERS_BEFORE = regex.compile(r"(?r)[A-Za-z0-9]*")
_LETTERS_AFTER = regex.compile(r"[A-Za-z0-9]*")
_DIFF_MARK = re.compile(r"\A[-+]")
_DECLARED = re.compile(r"(?:\b(?:def|class|import|from|let|const|var|fn|func|function) |`)\Z")
_USED = re.compile(r" ?=(?!=)|[(\[`]")
_NEAR = 64  # characters


class Copy(NamedTuple):
    """Whether a line is a copy if it ends here, and whether more text could change that."""

    is_copy: bool
    is_decided: bool


def could_bend_copy(entry: Entry) -> bool:
    """Whether an entry is such a ban. The purpose of other selectors is to stop a copy."""
    return entry.effect.is_ban and (entry.is_phrase or entry.is_pattern or entry.is_character)


def with_whole_words(text: str, start: int, end: int) -> str:
    """Returns a span with the letters and digits that it touches. Any copy of it has those too.

    >>> with_whole_words("a catalogue.", 3, 5)
    'catalogue'
    """
    head = _taken_by(_LETTERS_BEFORE, text[max(start - _NEAR, 0) : start])
    tail = _taken_by(_LETTERS_AFTER, text[end : end + _NEAR])
    matched = text[start:end]
    if text.endswith("\\", 0, start - len(head)):  # the first of them belong to an escape
        head = ""
    if matched != matched.strip():  # the copy may begin or end at its space
        return matched
    return head + matched + tail


def copy_in(line: Line, sources: Sources) -> Copy:
    """A match is being copied if its whole line or value, or the name round it, is in a source."""
    before = _DIFF_MARK.sub("", line.before)
    whole = (before + line.matched + line.after).strip()
    head = _taken_by(_NAME_BEFORE, line.before)
    tail = _taken_by(_NAME_AFTER, line.after)
    name = (head + line.matched + tail).rstrip(".")
    is_name_open = line.is_open and tail == line.after
    in_folder = head.replace("\\", "/").rpartition("/")[2] + line.matched + tail.partition("/")[0]
    is_name_copied = _is_copied_name(name, sources) or _is_copied_step(in_folder, name, sources)
    if is_name_copied and not is_name_open:
        return Copy(is_copy=True, is_decided=True)
    may_become_copy = (line.is_open and whole in sources.text) or (
        is_name_open and in_folder in sources.text
    )
    return Copy(is_name_copied or sources.hold_whole(whole), not may_become_copy)


def may_go_on_with_copy(text: str, piece: bytes, sources: Sources, *, is_prose: bool) -> bool:
    """Whether some bytes, after a text, could be the next of a copy. They may end in a character.

    In what `is_prose` so far, that takes a source in which they stand in a name or a link.
    """
    whole, pending = utf8.split(piece, "replace")
    begun = _taken_by(_WORD_BEFORE, text) + whole
    if not begun.strip() and not pending:
        return False
    for start in sources.places_of(begun if pending else begun.strip()):
        end = start + len(begun)
        if pending and not sources.text[end : end + 1].encode(errors="replace").startswith(pending):
            continue
        if not is_prose or _is_in_name(sources.text, end if pending else end - 1):
            return True
    return False


def _is_copied_name(name: str, sources: Sources) -> bool:
    """A plain word counts only where a source uses it as a name. Any word may be in a comment."""
    if names.is_plainly_no_word(name):
        return sources.hold_whole(name)
    if not name.isidentifier():
        return False
    for start in sources.places_of(name):
        end = start + len(name)
        before = sources.text[max(start - _NEAR, 0) : start]
        is_whole = not (_taken_by(_WORD_BEFORE, before) or sources.text[end : end + 1].isalnum())
        if is_whole and (_DECLARED.search(before) or _USED.match(sources.text, end)):
            return True
    return False


def _is_copied_step(step: str, path: str, sources: Sources) -> bool:
    """Whether one step of a path is a name from a source. A model adds "./" or a root to those."""
    step = step.rstrip(".")
    if step == path:
        return False
    if names.is_plainly_no_word(step):
        return sources.hold_whole(step)
    return sources.hold_whole(f"/{step}") or sources.hold_whole(f"{step}/")


def _is_in_name(text: str, at: int) -> bool:
    start = max(at - _NEAR, 0)
    near = text[start : at + _NEAR]
    return "prose" not in MarkdownView().read_span(near, at - start, at - start + 1).kinds


def _taken_by(pattern: "regex.Pattern[str]", text: str) -> str:
    """Returns what a pattern takes at a text's start, or if it runs backwards, at the end."""
    found = pattern.match(text)
    return found[0] if found else ""
