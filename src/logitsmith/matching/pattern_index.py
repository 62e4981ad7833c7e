"""Many patterns at once. Each is run only where the text holds a literal that it needs."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from logitsmith.errors import RequestError, blame, quote
from logitsmith.matching.literals import Skeleton, required_literals
from logitsmith.matching.match import MAX_HELD, Entry, Match, Scan, merge
from logitsmith.matching.patterns import Pattern, pattern_for, too_slow
from logitsmith.matching.phrases import Keys
from logitsmith.pacing import paced

_FEW = 8  # patterns, which are as quick to run as to look up
_OPENING = 4  # letters
_MOST_AT_ONCE = 256  # patterns at one token. More would use up the time that a reply has for them

Member = tuple[Pattern, Entry]


class PatternIndex:
    """Groups patterns by their head: what comes before their literal, which for most is nothing.

    Attributes:
        crowd: The most patterns that one literal can make run, with those that always do.
    """

    def __init__(self, entries: Sequence[Entry]) -> None:
        members = [(pattern_for(entry.text), entry) for entry in paced(entries)]
        self.nbytes = sum(pattern.nbytes for pattern, _ in members)
        self._always: list[Member] = []
        groups = defaultdict[tuple[str, bool], dict[str, list[Member]]](lambda: defaultdict(list))
        for member, (head, literals) in zip(members, _cheapest_ways(entries), strict=True):
            for literal in literals:
                groups[head, member[0].looks_ahead][literal].append(member)
            self._always += [] if literals else [member]
        self._groups = [
            _Group(head, found, MAX_HELD * late) for (head, late), found in paced(groups.items())
        ]
        sharing = (found for group in groups.values() for found in group.values())
        self.crowd = [*self._always, *max(sharing, key=len, default=[])]

    def scan(self, text: str, start: int) -> Scan:
        hold, candidates = self.candidates(text, start)
        return merge((_scan(member, text, start) for member in candidates), hold)

    def candidates(self, text: str, start: int) -> tuple[int, list[Member]]:
        """Returns where any other could still begin, and the patterns that must be run."""
        found = dict.fromkeys(self._always)
        holds = [group.search(text, start, found) for group in self._groups]
        return min(holds, default=len(text)), list(found)

    def search_whole(self, text: str, deadline: float) -> list[Match]:
        """Returns the matches in a finished text that must not stay, as far as the time allows."""
        return [
            Match(*span, entry, certain=True)
            for pattern, entry in self.candidates(text, 0)[1]
            if entry.effect.keeps_out
            for span in pattern.spans_within(text, deadline - time.thread_time())
        ]


def _cheapest_ways(entries: Sequence[Entry]) -> Iterator[tuple[str, set[str]]]:
    """Yields the head and literals by which to look up each pattern; none if it should always run.

    A way's cost is in runs of a pattern for each token. A head runs once for all who share it. A
    literal costs more if it is short, and so common, and if it sets off many patterns together.
    """
    ways = [required_literals(e.text) if len(entries) > _FEW else [] for e in paced(entries)]
    heads = Counter(head for own in ways for head, _ in own)
    sharing = Counter(text for own in paced(ways) for _, texts in own for text in texts)

    def cost(way: tuple[str, set[str]]) -> float:
        head, texts = way
        runs = (sharing[text] / 8.0 ** min(len(text.encode()), 3) for text in texts)
        return max(runs, default=1) + (1 / heads[head] if head else 0)

    return (min([("", set()), *own], key=cost) for own in paced(ways))


class _Group:
    """Patterns that begin with the same `head`, by the literals that can follow it."""

    def __init__(self, head: str, members: dict[str, list[Member]], reach: int) -> None:
        """`reach` is how far to look back: a pattern with a lookahead may report a match late."""
        self._members, self._reach = members, reach
        self._literals = Keys(members)
        # Testing for an opening is far quicker than a lookup. Short literals have shorter ones.
        self._shortest = min(map(len, members))
        self._openings = {k[: self._shortest if len(k) < _OPENING else _OPENING] for k in members}
        self._head = pattern_for(f"{head}(?s:.)") if head else None

    def search(self, text: str, start: int, found: dict[Member, None]) -> int:
        """Adds the members with a literal in the text. Returns where another could still begin."""
        literals, first = self._literals, max(0, start - self._reach)
        skeleton, hold = Skeleton(text[first:]), len(text)
        tail, size, openings = skeleton.text, self._shortest, self._openings
        for at in range(len(tail)):
            if tail[at : at + _OPENING] not in openings and tail[at : at + size] not in openings:
                continue
            for literal in literals.prefixes_of(tail[at : at + literals.longest]):
                found |= dict.fromkeys(self._members[literal])
        for at in range(max(0, len(tail) - literals.longest), len(tail)):
            if literals.continues(tail[at:]):
                hold = first + skeleton.place_of(at)
                break
        hold = max(hold, live := max(start, len(text) - MAX_HELD))
        return self._head.unfinished_from(text[:hold], live) if self._head else hold


def refuse_crowds(indexes: Iterable[PatternIndex]) -> None:
    """Raises if so many patterns could run at one token that a reply would fail on its way."""
    crowd = [entry for index in indexes for _, entry in index.crowd]
    if len(crowd) > _MOST_AT_ONCE:
        raise _too_many(len(crowd), crowd[-1])


def blame_slowest(indexes: Iterable[PatternIndex], text: str, start: int) -> RequestError:
    """Times the patterns one by one, and returns an error that names the slowest."""

    def seconds(member: Member) -> float:
        began = time.thread_time()
        _scan(member, text, start)
        return time.thread_time() - began

    times = {m: seconds(m) for index in indexes for m in index.candidates(text, start)[1]}
    entry = max(times, key=times.__getitem__)[1] if times else Entry("", "regex")
    if len(times) > _FEW and max(times.values()) < sum(times.values()) / _FEW:
        return _too_many(len(times), entry)
    error = too_slow(f"the pattern {quote(entry.text)}")
    return RequestError(f"{entry.origin}: {error}", param=entry.origin, code=error.code)


def _too_many(count: int, example: Entry) -> RequestError:
    return RequestError(
        f"{example.origin}: {count:,} patterns, such as {quote(example.text)}, would run at one "
        "token, which takes too long. Give each some plain letters in a row that the others lack, "
        "or use words or substrings.",
        param=example.origin,
        code="pattern_too_slow",
    )


def _scan(member: Member, text: str, start: int) -> Scan:
    try:
        return member[0].scan(text, start, member[1])
    except RequestError:
        with blame(member[1].origin):
            raise
