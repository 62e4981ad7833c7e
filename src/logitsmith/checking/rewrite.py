"""Works out what a `replace` puts in a match's place."""

import re
from collections.abc import Callable
from typing import NamedTuple

from logitsmith.checking.checker import Checker
from logitsmith.checking.match import Match
from logitsmith.checking.splices import splice, up_to_next_word
from logitsmith.checking.written import Span

END = b"\xff"  # stands for the end of a reply among bytes; no text has this one
_CONTEXT = 2048  # characters before a match that bear on what is written for it


class Edit(NamedTuple):
    """After the first `position` pieces, the reply must go on with `text`."""

    position: int
    text: bytes
    spans: list[Span]  # for `Written.begin`


def replacing(checker: Checker, match: Match, settled: int, ending: bytes | None) -> Edit | None:
    """Returns the edit for a `replace`, or None if its match must be treated as banned.

    Args:
        checker: It has just reported the match.
        match: What is to be replaced.
        settled: How many pieces cannot be taken back.
        ending: If all the text after the match must be kept, the bytes that are due after that.
    """
    text = checker.text
    fixed = checker.length_after(settled)
    if match.start < fixed or checker.written.would_loop(match):
        return None
    section, quoting = checker.surroundings(match.start)
    first = max(quoting.start if quoting else section.start, match.start - _CONTEXT)
    before = text[first : match.start]
    matched = text[match.start : match.end]
    after = text[match.end :]
    value = match.entry.replacement(matched)
    if value and ending is None and section.end == checker.last.place.hold:
        after = up_to_next_word(after)
    new = splice(before, matched, value, after, fixed=fixed - first, entry=match.entry.text)
    if quoting:
        new = new._replace(value=quoting.encode(new.value))
    if not (new.value or new.tail.strip() or ending):  # the model would only say it again
        return None
    start = first + new.start
    value_start = start + len(new.lead)
    first_change = value_start if text.startswith(new.lead, start) else start
    position = max(checker.piece_at(first_change), settled)
    kept = checker.after(position)
    written = (text[:start] + new.text)[kept.chars :].encode()[len(kept.pending) :]
    growth = start + len(new.text) - match.end - len(after)
    spans = checker.written.spans_after(match, value_start, new.value, growth)
    return Edit(position, written + (ending or b""), spans)


def with_later_replacements(
    checker: Checker, edit: Edit, accept: Callable[[Match, Edit], bool], *, is_last: bool
) -> Edit:
    """Returns an edit with the replacements made that waited behind the same long hold.

    One at a time, each would have the model read all the text after it again.

    Args:
        checker: It has gone back to the edit's position.
        edit: It keeps all the text after its match.
        accept: Is asked about each further match, with the edit that includes it.
        is_last: Whether the reply ends with that text.
    """
    ending = END if edit.text.endswith(END) else b""
    for _ in range(len(edit.text)):  # no text has more matches than bytes
        with checker.trial():
            checker.written.begin(edit.position, edit.spans)
            verdict = checker.consume(edit.text.removesuffix(END), is_last=is_last, may_stop=False)
            due = [match for match in verdict.matches if match.entry.effect.keeps_out]
            if not due or due[0].entry.effect.kind != "replace":
                break
            later = replacing(checker, due[0], edit.position, ending)
            if not (later and accept(due[0], later)):
                break
        edit = later
    return edit


def stutters(text: str, match: Match) -> bool:
    """Whether a match's replacement would repeat the word or the punctuation just before it."""
    value = match.entry.effect.value.strip().lower()
    before = text[max(match.start - len(value) - 8, 0) : match.start].lower()
    if value[-1:].isalnum():
        return bool(re.search(rf"\b{re.escape(value)} \Z", before))
    return bool(value) and before.rstrip(" ").endswith(value)
