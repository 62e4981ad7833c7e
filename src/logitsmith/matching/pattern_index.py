"""Many patterns at once. Each is run only where the text holds a literal that it needs."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

from logitsmith.errors import RequestError, blame, quote
from logitsmith.matching.literals import required_literals
from logitsmith.matching.match import MAX_HELD, Entry, Match, Scan, merge
from logitsmith.matching.patterns import Pattern, pattern_for, too_slow
from logitsmith.matching.phrases import Table
from logitsmith.pacing import paced

_FEW = 8  # patterns, which are as quick to run as to look up

Member = tuple[Pattern, Entry]


class PatternIndex:
    """Groups patterns by what comes before their first literal, which for most is nothing."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.nbytes = 0
        self._always: list[Member] = []
        groups: dict[tuple[str, bool], list[tuple[Member, set[str]]]] = defaultdict(list)
        for entry in paced(entries):
            member = pattern_for(entry.text), entry
            self.nbytes += member[0].nbytes
            if len(entries) > _FEW and (found := required_literals(entry.text)):
                groups[found[0], member[0].looks_ahead].append((member, found[1]))
            else:
                self._always.append(member)
        self._groups = []
        for (head, looks_ahead), members in groups.items():
            if head and len(members) == 1:
                self._always.append(members[0][0])
            else:
                self._groups.append(_Group(head, members, MAX_HELD * looks_ahead))

    def scan(self, text: str, start: int) -> Scan:
        hold, candidates = self.candidates(text, start)
        return merge([Scan(hold, []), *(_scan(member, text, start) for member in candidates)], hold)

    def candidates(self, text: str, start: int) -> tuple[int, list[Member]]:
        """Returns where any other could still begin, and the patterns that must be run."""
        found = dict.fromkeys(self._always)
        holds = [group.search(text, start, found) for group in self._groups]
        return min(holds, default=len(text)), list(found)

    def search_whole(self, text: str, deadline: float) -> list[Match]:
        """Returns the banned matches in a finished text, as far as the time allows."""
        return [
            Match(*span, entry, certain=True)
            for pattern, entry in self.candidates(text, 0)[1]
            if entry.effect.is_ban
            for span in pattern.spans_within(text, deadline - time.thread_time())
        ]


class _Group:
    """Patterns that begin with the same `head`, by the literals that can follow it."""

    def __init__(self, head: str, members: list[tuple[Member, set[str]]], reach: int) -> None:
        """`reach` is how far to look back: a pattern with a lookahead may report a match late."""
        self._members: dict[str, list[Member]] = defaultdict(list)
        for member, literals in members:
            for literal in literals:
                self._members[_caseless(literal)].append(member)
        self._table = Table(
            {key: found[0][1] for key, found in self._members.items()}, words=False, at_edge=False
        )
        self._head = pattern_for(f"{head}(?s:.)") if head else None
        self._reach = reach

    def search(self, text: str, start: int, found: dict[Member, None]) -> int:
        """Adds the members with a literal in the text. Returns where another could still begin."""
        table, first = self._table, max(0, start - self._reach)
        tail, cuts = _caseless(text[first:]), [len(text)]
        for at in (at for at, character in enumerate(tail) if character in table.initials):
            for key in table.prefixes_of(tail[at : at + table.longest]):
                found |= dict.fromkeys(self._members[key])
            if (
                len(tail) - at < table.longest
                and first + at >= start
                and table.continues(tail[at:])
            ):
                cuts.append(first + at)
        if not self._head:
            return min(cuts)
        return min(self._head.unfinished_from(text[:cut], start) for cut in cuts)


def blame_slowest(indexes: Iterable[PatternIndex], text: str, start: int) -> RequestError:
    """Times the patterns one by one, and returns an error that names the slowest."""

    def seconds(member: Member) -> float:
        began = time.thread_time()
        _scan(member, text, start)
        return time.thread_time() - began

    times = {m: seconds(m) for index in indexes for m in index.candidates(text, start)[1]}
    entry = max(times, key=times.__getitem__)[1] if times else Entry("", "regex")
    error = too_slow(f"the pattern {quote(entry.text)}")
    if len(times) > _FEW and max(times.values()) < sum(times.values()) / _FEW:
        message = f"{len(times):,} patterns must be run at each token, which takes too long."
        error = RequestError(f"{message} Begin each with a literal, or use words.", code=error.code)
    return RequestError(f"{entry.origin}: {error}", param=entry.origin, code=error.code)


def _scan(member: Member, text: str, start: int) -> Scan:
    try:
        return member[0].scan(text, start, member[1])
    except RequestError:
        with blame(member[1].origin):
            raise


def _caseless(text: str) -> str:
    """One character for each, and the same one for all that `(?i)` takes as equal."""
    return text.lower() if text.isascii() else "".join(map(_caseless_character, text))


@lru_cache(maxsize=8192)
def _caseless_character(character: str) -> str:
    return character.upper()[0].casefold()[0]
