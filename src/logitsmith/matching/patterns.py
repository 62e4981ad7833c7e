"""Users' regular expressions: checking them, and matching them on a growing text."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

import regex

from logitsmith.cache import Cache
from logitsmith.errors import RequestError, quote
from logitsmith.matching.match import MAX_HELD, Entry, Match, Scan

T = TypeVar("T")

MAX_LENGTH = 2000
_CACHE = Cache(32 << 20)
_INSTANT = 0.002  # seconds
_ESCAPE_OR_SET = r"\\[pPN]\{[^}]*\}|\\.|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]\\])*\]"
_SYNTAX = regex.compile(
    rf"(?s){_ESCAPE_OR_SET}|\(\?(?:[\w-]*[:)]|[#=!>(]|<[=!]|P?<\w+>)?|\(\*"
    r"|\{\d*,?\d*\}\+?|[*+?]\+|."
)
_CANNOT_STREAM = regex.compile(r"\\[BGK]|\(\*|\(\?(?:[R0]|[a-zA-Z]*r[a-zA-Z-]*)[:)]")
_OTHER_DIALECT = regex.compile(r"\(\?#|\(\?\w*(?:x|V1)[\w-]*[:)]")
_LOOKS_AHEAD = regex.compile(r"\(\?[=!>(]|.*[*+?}]\+|\\[XR]|\(\?\w*w[\w-]*[:)]")
_LOOKS_AT_EDGE = regex.compile(r"\$|\\[bmMzZ]")


class Pattern:
    """A `regex` entry, checked and compiled for matching on a text that is still growing."""

    def __init__(self, source: str) -> None:
        self.source = source
        self._whole = compile_pattern(source)
        syntax = syntax_of(source)
        if refused := next(filter(_CANNOT_STREAM.fullmatch, syntax), None):
            raise RequestError(
                f"{quote(source)} uses {quote(refused)}, which cannot be matched while the text "
                "is still growing. Use a lookaround instead."
            )
        probe = f"{source} a1\n"  # holds the pattern's own literals, to set off its lookarounds
        if any(start == end for text in ("", probe) for start, end in self._spans(text, 0)):
            raise RequestError(f"{quote(source)} matches empty text. Make it need a character.")
        # Forced to fail, the search reports the first attempt that ran into the end of the text.
        # A word edge that is missing there may yet come, so it must run into the end too.
        waiting = (rf"(?:{p}|\Z(?s:.))" if p in (r"\b", r"\m", r"\M") else p for p in syntax)
        self._unfinished = regex.compile(f"(?:{''.join(waiting)})(*FAIL)", cache_pattern=False)
        self.nbytes = 2000 + sys.getsizeof(self._whole) + sys.getsizeof(self._unfinished)
        self.looks_ahead = any(map(_LOOKS_AHEAD.fullmatch, syntax))
        self._margin = 0  # how far past a match the pattern may have looked
        if any(map(_LOOKS_AT_EDGE.fullmatch, syntax)):
            self._margin = 2 if "$" in syntax else 1

    def scan(self, text: str, start: int, entry: Entry) -> Scan:
        """Finds the matches so far. `start` is the `hold` of the last scan."""
        oldest, hold = max(0, len(text) - MAX_HELD), self.unfinished_from(text, start)
        matches = []
        # Going back further than `start` makes the ban independent of partial matching's quirks.
        for begin, end in self._spans(text, max(0, start - MAX_HELD)):
            seen_enough = not self.looks_ahead and end + self._margin <= len(text)
            certain = seen_enough or (begin < hold and end < len(text)) or begin < oldest
            matches.append(Match(begin, end, entry, certain))
        return Scan(min([hold, *(m.start for m in matches if not m.certain)]), matches)

    def unfinished_from(self, text: str, start: int) -> int:
        """Returns where the first attempt begins that more text could turn into a match."""
        live = max(start, len(text) - MAX_HELD)
        search = partial(self._unfinished.search, text, live, partial=True)
        attempt = in_time(self.source, lambda limit: search(timeout=limit))
        return attempt.start() if attempt else len(text)

    def spans_within(self, text: str, seconds: float) -> list[tuple[int, int]]:
        """Returns the matches in a whole text, or none if that takes longer than `seconds`."""
        with suppress(TimeoutError):
            if seconds > 0:
                return [match.span() for match in self._whole.finditer(text, timeout=seconds)]
        return []

    def _spans(self, text: str, start: int) -> list[tuple[int, int]]:
        return in_time(
            self.source,
            lambda limit: [m.span() for m in self._whole.finditer(text, start, timeout=limit)],
            len(text) - start,
        )


def syntax_of(source: str) -> list[str]:
    """Splits a pattern into its characters, escapes, sets, repeats and the openings of groups."""
    return _SYNTAX.findall(source)


def pattern_for(source: str) -> Pattern:
    """Returns the pattern from a cache: it is asked for once to check it, and again to use it."""
    return _CACHE.get(source, lambda: Pattern(source))


def compile_pattern(source: str) -> regex.Pattern[str]:
    """Compiles a user's pattern, or refuses one that is invalid or too large."""
    if len(source) > MAX_LENGTH:
        raise RequestError(
            f"a pattern has {len(source):,} characters, and the most is {MAX_LENGTH:,}. Split "
            "it, or list its alternatives under words."
        )
    if _repeats(syntax_of(source), max) > MAX_HELD:
        raise RequestError(
            f"the repeat counts in {quote(source)} multiply to more than {MAX_HELD}. Lower them."
        )
    return compile_for_search(source)


def compile_for_search(source: str) -> regex.Pattern[str]:
    """Compiles a pattern that only whole texts are searched for, so its matches may be long."""
    syntax = syntax_of(source)
    if any(map(_OTHER_DIALECT.fullmatch, syntax)):
        raise RequestError(f"write {quote(source)} without comments or the x and V1 flags.")
    if _repeats(syntax, min) * len(syntax) > MAX_HELD * MAX_LENGTH:  # compiling unrolls those
        raise RequestError(f"the least repeat counts in {quote(source)} are too high. Lower them.")
    try:
        return regex.compile(source, cache_pattern=False)
    except Exception as error:  # besides regex.error: KeyError, RecursionError and others
        raise RequestError(f"{quote(source)} is not a valid pattern: {error}.") from None


def without_assertions(source: str) -> str:
    """Returns the pattern without its lookarounds and word edges. It matches all that it did."""
    kept, depth = [], 0
    for part in syntax_of(source):
        if depth or part in ("(?=", "(?!", "(?<=", "(?<!"):
            depth += (part[0] == "(" and part[-1] != ")") - (part == ")")
        elif part not in (r"\b", r"\B"):
            kept.append(part)
    return "".join(kept)


def in_time(source: str, search: Callable[[float], T], characters: int = 0) -> T:
    """Runs `search(timeout)`, and once more if it times out: the clock counts all threads."""
    seconds = 0.1 + 10e-6 * characters
    for limit in (seconds, 3 * seconds):
        try:
            return search(limit)
        except TimeoutError:
            continue
    raise too_slow(f"the pattern {quote(source)}")


def is_in(pattern: regex.Pattern[str], text: str) -> bool:
    """Searches one of very many short texts, for which releasing the GIL would cost the most."""
    try:
        return bool(pattern.search(text, concurrent=False, timeout=_INSTANT))
    except TimeoutError:
        return bool(in_time(pattern.pattern, lambda limit: pattern.search(text, timeout=limit)))


def too_slow(what: str) -> RequestError:
    return RequestError(
        f"{what} takes too long to match. Avoid nested repeats and back-references.",
        code="pattern_too_slow",
    )


def _repeats(syntax: list[str], pick: Callable[[list[int]], int]) -> int:
    """The largest product of nested repeat counts. `pick` takes one of the two in `{2,5}`."""
    groups = [1]  # the largest so far within each open group
    last = 1  # within the group that closed last, which a count may follow
    for part in syntax:
        if part.startswith("{"):
            last *= max(1, pick([int(count) for count in regex.findall(r"\d+", part)] or [1]))
            groups[-1] = max(groups[-1], last)
        elif part == ")" and len(groups) > 1:
            last = groups.pop()
            groups[-1] = max(groups[-1], last)
            continue
        elif part.startswith("(") and not part.endswith(")"):
            groups += [1] * part.count("(")
        last = 1
    return max(groups)
