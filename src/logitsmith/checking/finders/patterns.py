"""Users' regular expressions: checking them, and matching them on a growing text."""

import sys
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import TypeVar

import regex

from logitsmith.cache import Cache
from logitsmith.checking.match import DEFAULT_HELD, RECENT, Entry, Match, Scan
from logitsmith.errors import RequestError, quote

T = TypeVar("T")

MAX_LENGTH = 2000
_MOST_UNROLLED = 512_000  # items of a pattern, once its least repeat counts are written out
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
_FLAGS = regex.compile(r"\(\?[a-zA-Z]+\)")
_ONE_CHARACTER = regex.compile(r"\.|\[.*\]|\\[dDsSwW]|\\[pP]\{.*\}", regex.DOTALL)
_REPEAT = regex.compile(r"[*+?]|\{\d*,?\d*\}")
_UNBOUNDED = regex.compile(r"(?:[*+]|\{\d*,\})\+?")


class Pattern:
    """A `regex` entry, checked and compiled for matching on a text that is still growing.

    Attributes:
        looks_ahead: Whether text after a match can bear on it.
        looks_far_behind: Whether text long before a match could bear on it.
        groups: How many it has.
        runs_on: Whether it repeats, without a bound, something that any word and space fit.
    """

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
        quicker = _skipping_runs(syntax, source)
        if quicker != source:
            self._whole = regex.compile(quicker, cache_pattern=False)
        # An attempt that succeeds before it meets the text's end is decided, and is passed over.
        undecided = f"(?>{_for_growing_text(syntax)})(*SKIP)(*FAIL)"
        self._attempts = Attempts(source, _skipping_runs(syntax, undecided))
        self.nbytes = 2000 + sys.getsizeof(self._whole) + self._attempts.nbytes
        self.groups = self._whole.groups
        self.looks_ahead = any(map(_LOOKS_AHEAD.fullmatch, syntax))
        repeats = any(_REPEAT.match(part) for part in syntax)
        self.looks_far_behind = repeats and not {"(?<=", "(?<!"}.isdisjoint(syntax)
        self.runs_on = any(map(_takes_any_prose, syntax, syntax[1:]))
        self._margin = 0  # how far past a match the pattern may have looked
        if any(map(_LOOKS_AT_EDGE.fullmatch, syntax)):
            self._margin = 2 if "$" in syntax else 1

    def scan(self, text: str, start: int, entry: Entry) -> Scan:
        """Finds the matches so far. `start` is the `hold` of the last scan."""
        hold = self.unfinished_from(text, start)
        matches = []
        # Going back further than `start` makes the ban independent of partial matching's quirks.
        for begin, end in self._spans(text, max(0, start - RECENT)):
            seen_enough = not self.looks_ahead and end + self._margin <= len(text)
            certain = seen_enough or (begin < hold and end < len(text))
            matches.append(Match(begin, end, entry, certain))
        return Scan(min([hold, *(m.start for m in matches if not m.certain)]), matches)

    def matches_whole(self, text: str) -> bool:
        """Whether a text is one match, from end to end."""
        return (0, len(text)) in self._spans(text, 0)

    def unfinished_from(self, text: str, start: int) -> int:
        """Returns where the first attempt begins whose outcome more text could change."""
        return self._attempts.first_unfinished(text, start)

    def matches_in(self, text: str, start: int) -> "list[regex.Match[str]]":
        """Returns those from `start` on, if the text ends where it does now."""
        return in_time(
            self.source,
            lambda limit: list(self._whole.finditer(text, start, timeout=limit)),
            len(text) - start,
        )

    def _spans(self, text: str, start: int) -> list[tuple[int, int]]:
        return [found.span() for found in self.matches_in(text, start)]


class Attempts:
    """Finds where an attempt to match runs into the end of a text.

    The pattern is forced to fail, so a partial search reports nothing else.
    """

    def __init__(self, source: str, failing: str) -> None:
        """`source` is the user's pattern, for errors."""
        self._source = source
        self._failing = regex.compile(failing, cache_pattern=False)
        self.nbytes = sys.getsizeof(self._failing)

    @staticmethod
    def of_head(head: str) -> "Attempts":
        """For the beginning of some patterns. Any of the ways in which it matches may go on."""
        return Attempts(head, f"(?:{_for_growing_text(syntax_of(head))})(?s:.)(*FAIL)")

    def first_unfinished(self, text: str, start: int) -> int:
        """Returns where the first such attempt begins, or else the text's length."""
        search = partial(self._failing.search, text, start, partial=True)
        attempt = in_time(self._source, lambda limit: search(timeout=limit), len(text) - start)
        return attempt.start() if attempt else len(text)


def _for_growing_text(syntax: list[str]) -> str:
    """Spells a pattern so that a partial search stops just where more text could bear on it."""
    parts = []
    for before, part in pairwise(["", *syntax]):
        if _LOOKS_AT_EDGE.fullmatch(part):  # at the text's end, an edge may yet come or go
            parts.append(rf"(?:\Z(?s:.)|{part})")
        elif part == "?" and _REPEAT.fullmatch(before):
            # After a lazy repeat, `regex` seeks the next literal through all the text, even where
            # the repeat cannot reach, and reports a partial match. An empty choice prevents that.
            parts.append("?(?:|(*FAIL))")
        else:
            parts.append(part)
    return "".join(parts)


def _skipping_runs(syntax: list[str], searched: str) -> str:
    r"""Returns `searched`, changed so that a long run of one kind of character is tried once.

    If `\S+@` fails at the start of a run, it fails all through it. Trying each place would take
    seconds in a key of some thousand characters. `syntax` is that of the user's pattern.
    """
    flags = syntax[0] if syntax and _FLAGS.fullmatch(syntax[0]) else ""
    rest = syntax[1:] if flags else syntax
    if len(rest) < 3 or not (_ONE_CHARACTER.fullmatch(rest[0]) and _UNBOUNDED.fullmatch(rest[1])):
        return searched
    depth = 0
    for part in rest:
        depth += nesting_of(part)
        if (part == "|" and not depth) or _FLAGS.fullmatch(part):
            return searched
    return f"{flags}(?:{searched}|{rest[0]}++(*SKIP)(*FAIL))"


def _takes_any_prose(atom: str, repeat: str) -> bool:
    if not (_ONE_CHARACTER.fullmatch(atom) and _UNBOUNDED.fullmatch(repeat)):
        return False
    return regex.fullmatch(f"{atom}+", "a a. a") is not None


def nesting_of(part: str) -> int:
    """Returns 1 for a part of a pattern that opens a group, -1 for one that closes it, or 0."""
    if part == ")":
        return -1
    return int(part[0] == "(" and part[-1] != ")")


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
    if _repeats(syntax_of(source), max) > DEFAULT_HELD:
        raise RequestError(
            f"the repeat counts in {quote(source)} multiply to more than {DEFAULT_HELD:,}. "
            "Lower them."
        )
    return compile_for_search(source)


def compile_for_search(source: str) -> regex.Pattern[str]:
    """Compiles a pattern that only whole texts are searched for, so its matches may be long."""
    syntax = syntax_of(source)
    if any(map(_OTHER_DIALECT.fullmatch, syntax)):
        raise RequestError(f"write {quote(source)} without comments or the x and V1 flags.")
    if _repeats(syntax, min) * len(syntax) > _MOST_UNROLLED:
        raise RequestError(f"the least repeat counts in {quote(source)} are too high. Lower them.")
    try:
        return regex.compile(source, cache_pattern=False)
    except Exception as error:  # besides regex.error: KeyError, RecursionError and others
        raise RequestError(f"{quote(source)} is not a valid pattern: {error}.") from None


def without_assertions(source: str) -> str:
    """Returns the pattern without its lookarounds and word edges. It matches all that it did."""
    kept = []
    depth = 0
    for part in syntax_of(source):
        if depth or part in ("(?=", "(?!", "(?<=", "(?<!"):
            depth += nesting_of(part)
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
