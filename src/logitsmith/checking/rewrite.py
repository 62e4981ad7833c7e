"""Works out what a `replace` or a `halt` puts in a match's place. It needs no vocabulary."""

import json
import re
from typing import NamedTuple

from logitsmith.checking.checker import Checker
from logitsmith.checking.match import Effect, Match
from logitsmith.checking.matcher import Matcher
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
    text, fixed = checker.text, checker.boundaries[settled].chars
    if match.start < fixed or checker.written.would_loop(match):
        return None
    section, string_start = checker.surroundings(match.start)
    first = max(section.start if string_start is None else string_start, match.start - _CONTEXT)
    matched, after = text[match.start : match.end], text[match.end :]
    value = match.entry.replacement(matched)
    if value and ending is None and section.end == checker.last.place.hold:
        after = up_to_next_word(after)
    new = splice(
        text[first : match.start],
        matched,
        value,
        after,
        fixed=fixed - first,
        entry=match.entry.text,
    )
    if string_start is not None:
        new = new._replace(value=escaped(new.value))
    if not (new.value or new.tail.strip() or ending):  # the model would only say it again
        return None
    start, is_same = first + new.start, text.startswith(new.lead, first + new.start)
    position = max(checker.piece_at(start + len(new.lead) * is_same), settled)
    chars, pending, *_ = checker.boundaries[position]
    written = (text[:start] + new.text)[chars:].encode()[len(pending) :] + (ending or b"")
    begins = start + len(new.lead)
    growth = start + len(new.text) - match.end - len(after)
    spans = checker.written.spans_after(match, begins, new.value, growth)
    return Edit(position, written, spans)


def stutters(text: str, match: Match) -> bool:
    """Whether a match's replacement would repeat the word or the punctuation just before it."""
    value = match.entry.effect.value.strip().lower()
    before = text[max(match.start - len(value) - 8, 0) : match.start].lower()
    if value[-1:].isalnum():
        return bool(re.search(rf"\b{re.escape(value)} \Z", before))
    return bool(value) and before.rstrip(" ").endswith(value)


def with_later_replacements(checker: Checker, edit: Edit, *, is_last: bool) -> Edit:
    """Returns an edit with the replacements made that waited behind the same long hold.

    One at a time, each would have the model read all the text after it again.

    Args:
        checker: It has gone back to the edit's position.
        edit: It keeps all the text after its match.
        is_last: Whether the reply ends with that text.
    """
    ending = END if edit.text.endswith(END) else b""
    for _ in edit.text:  # no text has more matches than bytes
        with checker.trial():
            checker.written.begin(edit.position, edit.spans)
            verdict = checker.consume(edit.text.removesuffix(END), is_last=is_last, may_stop=False)
            due = (match for match in verdict.matches if match.entry.effect.keeps_out)
            match = next(due, None)
            if match is None or match.entry.effect.kind != "replace":
                break
            if not (later := replacing(checker, match, edit.position, ending)):
                break
        edit = later
    return edit


def end_at(checker: Checker, end: int, settled: int) -> int:
    """Ends the checker's text at a place, and returns how many of its pieces are kept whole."""
    fixed = checker.boundaries[settled].chars
    kept = max(checker.piece_at(end), settled) if end > fixed else settled
    boundary = checker.boundaries[kept]
    head = checker.text[boundary.chars : end].encode()[len(boundary.pending) :]
    checker.rollback(kept)
    checker.consume(head, is_last=True, may_stop=False)
    return kept


class Halt(NamedTuple):
    """How a text has ended before a `halt`'s match."""

    kept: int  # pieces that are kept whole
    end: int  # the length of the text
    has_dropped: bool  # whether the beginning of another match went too
    value: str | None  # the rule's, if it may stay


def halting(checker: Checker, match: Match, settled: int, matcher: Matcher) -> Halt:
    """Ends the checker's text before a `halt`'s match, or earlier if that cut would break a rule.

    `matcher` is the answer's, which is where the rule's value goes.
    """
    section, string_start = checker.surroundings(match.start)
    start = max(match.start, checker.boundaries[settled].chars)
    safe = checker.safe_end(start, settled)
    kept = end_at(checker, safe.end, settled)
    end = checker.last.place.hold
    answers = (s for s in checker.sections_until(end) if s.state.part == "answer")
    answer = "".join(checker.text[s.start : s.end] for s in answers)
    value = parting_words(matcher, answer, match.entry.effect)
    if value and section.state.part == "answer" and string_start is not None:
        value = escaped(value)
    return Halt(kept, end, safe.has_dropped, value)


def parting_words(matcher: Matcher, answer: str, halt: Effect) -> str | None:
    """Returns a halt's value as it may follow the `answer`, or None if a rule keeps it out."""
    before, value, writers = answer[-_CONTEXT:], halt.value, {halt}
    replaced = [m for m in matcher.banned_in(value) if m.entry.effect.kind == "replace"]
    limit = len(value)
    for start, end, entry, _ in sorted(replaced, key=lambda m: (-m.end, m.start)):
        if end <= limit:
            value, limit = value[:start] + entry.replacement(value[start:end]) + value[end:], start
            writers.add(entry.effect)
    # The value can also make a match of what is before it, by mixing the scripts of the last word.
    earlier = {(match.start, match.end) for match in matcher.banned_in(before)}
    found = (m for m in matcher.banned_in(before + value) if (m.start, m.end) not in earlier)
    is_free = all(m.start >= len(before) and m.entry.effect in writers for m in found)
    return value if is_free else None


def escaped(text: str) -> str:
    """Returns a text as it is written inside a JSON string."""
    return json.dumps(text, ensure_ascii=False)[1:-1]
