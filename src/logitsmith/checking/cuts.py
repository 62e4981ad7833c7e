"""Ends a text where its model would not have: at a limit, a stop string or a `halt`."""

from functools import partial
from typing import NamedTuple

from logitsmith.api import notices
from logitsmith.checking.checker import Checker
from logitsmith.checking.editing.capitals import value_for
from logitsmith.checking.excerpts import LEAST_TELLING, is_dropped_at_cut, is_secret_beginning
from logitsmith.checking.match import Effect, Match
from logitsmith.checking.matcher import Matcher
from logitsmith.errors import Notice

_CONTEXT = 2048  # characters before a halt's value that bear on whether it may stand there


class SafeEnd(NamedTuple):
    """Where a text that is cut short can end."""

    end: int
    has_dropped: bool  # whether the beginning of a match had to go

    def notices(self) -> list[Notice]:
        return [notices.HELD_TEXT_DROPPED] if self.has_dropped else []


def safe_end(checker: Checker, end: int, settled: int) -> SafeEnd:
    """Returns the last place up to `end` at which the checker's text can be cut.

    There it breaks no rule, and does not end with the telling beginning of a match, unless the text
    that the model wrote next has ruled that match out. The first `settled` pieces stay in any case.
    """
    fixed = checker.length_after(settled)
    has_dropped = False
    while end > fixed:
        broken, begun = checker.if_cut_at(end)
        dropped = [
            match
            for match in begun
            if is_dropped_at_cut(match.entry, checker.text[max(match.start, fixed) : match.end])
        ]
        if dropped and end < len(checker.text):
            alive = checker.starts_still_possible(end)
            dropped = [match for match in dropped if match.start in alive]
        if not (broken or dropped):
            break
        has_dropped |= bool(dropped)
        end = max(min(match.start for match in broken + dropped), fixed)
    return SafeEnd(end, has_dropped)


def broken_off(checker: Checker, *, is_last: bool) -> list[Match]:
    """Returns the beginnings of secrets that the last piece has kept from becoming matches.

    Call it if that piece was not the model's own choice. They then count as matches, or another
    rule could bring out a key by changing its last character.
    """
    before = checker.previous
    if before.chars - before.resume < LEAST_TELLING:
        return []
    _, begun = checker.if_cut_at(before.chars)
    secrets = [
        m for m in begun if is_secret_beginning(m, checker.text[m.start : m.end], checker.sources)
    ]
    if not secrets:
        return []
    alive = set() if is_last else checker.starts_still_possible(before.chars)
    return [match._replace(certain=True) for match in secrets if match.start not in alive]


def end_at(checker: Checker, end: int, settled: int) -> int:
    """Ends the checker's text at a place, and returns how many of its pieces are kept whole."""
    kept = settled
    if end > checker.length_after(settled):
        kept = max(checker.piece_at(end), settled)
    boundary = checker.after(kept)
    head = checker.text[boundary.chars : end].encode()[len(boundary.pending) :]
    checker.rollback(kept)
    checker.consume(head, is_last=True, may_stop=False)
    return kept


def parting_words(matcher: Matcher, answer: str, halt: Effect) -> str | None:
    """Returns a halt's value as it may follow the `answer`, or None if a rule keeps it out."""
    kept_out_of = partial(matcher.banned_in, may_ask=False)  # this may be the engine's thread
    value = halt.value
    writers = {halt}
    replaced = [m for m in kept_out_of(value) if m.entry.effect.kind == "replace"]
    limit = len(value)
    for match in sorted(replaced, key=lambda m: (-m.end, m.start)):
        if match.end <= limit:
            new = value_for(match.entry, value[match.start : match.end], value[: match.start])
            value = value[: match.start] + new + value[match.end :]
            limit = match.start
            writers.add(match.entry.effect)
    # The value can also make a match of what is before it, by mixing the scripts of the last word.
    before = answer[-_CONTEXT:]
    earlier = {(match.start, match.end) for match in kept_out_of(before)}
    found = (m for m in kept_out_of(before + value) if (m.start, m.end) not in earlier)
    is_free = all(m.start >= len(before) and m.entry.effect in writers for m in found)
    return value if is_free else None
