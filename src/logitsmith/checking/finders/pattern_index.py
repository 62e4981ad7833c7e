"""Many patterns at once. Each is run only where the text holds a literal that it needs."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from logitsmith.checking.disclosure import shown
from logitsmith.checking.finders.finder import Finder
from logitsmith.checking.finders.literals import Skeleton, required_literals
from logitsmith.checking.finders.patterns import Attempts, Pattern, pattern_for, too_slow
from logitsmith.checking.finders.phrases import Keys
from logitsmith.checking.match import RECENT, Entry, Match, Scan, merge
from logitsmith.errors import RequestError
from logitsmith.pacing import paced
from logitsmith.text.typography import made_plain, typeset_in

_FEW = 8  # patterns, which are as quick to run as to look up
_OPENING = 4  # letters
_SEARCHED_FOR_GAP = 4096  # characters before a hold, for a place between two matches
_MOST_AT_ONCE = 256  # patterns at one token. More would use up the time that a reply has for them

Member = tuple[Pattern, Entry]


class PatternIndex(Finder):
    """Groups patterns by their head: what comes before their literal, which for most is nothing.

    Attributes:
        crowd: The most patterns that one literal can make run, with those that always do.
    """

    def __init__(self, entries: Sequence[Entry]) -> None:
        members = [(pattern_for(entry.text), entry) for entry in paced(entries)]
        self.nbytes = sum(pattern.nbytes for pattern, _ in members)
        self.is_local = not any(pattern.looks_far_behind for pattern, _ in members)
        self._typeset = typeset_in("".join(entry.text for entry in entries))
        self._always: list[Member] = []
        groups = defaultdict[tuple[str, bool], dict[str, list[Member]]](lambda: defaultdict(list))
        for member, (head, literals) in zip(members, _cheapest_ways(entries), strict=True):
            for literal in literals:
                groups[head, member[0].looks_ahead][literal].append(member)
            if not literals:
                self._always.append(member)
        self._groups = [
            _Group(head, found, looks_ahead=looks_ahead)
            for (head, looks_ahead), found in paced(groups.items())
        ]
        sharing = (found for group in groups.values() for found in group.values())
        self.crowd = [*self._always, *max(sharing, key=len, default=[])]

    def scan(self, text: str, start: int) -> Scan:
        """Finds the matches in the text, and unless a rule is exact, in its plain typography."""
        scan = self._scan_view(text, start)
        plain = [self._scan_view(view, start, is_plain=True) for view in self._plain(text, start)]
        if not plain:
            return scan
        hold, matches = merge([scan, *plain], len(text))
        return Scan(hold, list(dict.fromkeys(matches)))

    def unfinished(self, text: str, start: int) -> Iterator[Match]:
        """Yields the beginnings of matches that the text ends with, from `start` on."""
        yield from self._unfinished_in(text, start)
        for plain in self._plain(text, start):
            yield from (m for m in self._unfinished_in(plain, start) if not m.entry.exact)

    def resume_point(self, hold: int, matches: Sequence[Match]) -> int:
        """A search that began inside a match could take a closing mark for an opening one.

        A scan searches from its start and also from `RECENT` characters before it, so both places
        must lie between matches. Where there is no such place, this is 0.
        """
        first = max(hold - _SEARCHED_FOR_GAP, 0)
        inside: set[int] = set()
        for match in matches:
            inside.update(range(max(match.start + 1, first), min(match.end, hold + 1)))
        places = range(hold, first + RECENT, -1)
        return next((at for at in places if inside.isdisjoint((at, at - RECENT))), 0)

    def candidates(self, text: str, start: int) -> tuple[int, list[Member]]:
        """Returns where any other could still begin, and the patterns that must be run."""
        found = dict.fromkeys(self._always)
        holds = [group.search(text, start, found) for group in self._groups]
        return min(holds, default=len(text)), list(found)

    def _plain(self, text: str, start: int) -> list[str]:
        """Returns the text in plain typography, and again with the marks that the patterns name."""
        first = max(start - 2 * RECENT, 0)  # a scan goes back, and a pattern may look behind that
        views = [made_plain(text, first)]
        if self._typeset:
            views.append(made_plain(text, first, self._typeset))
        return [view for view in views if view != text]

    def _scan_view(self, text: str, start: int, *, is_plain: bool = False) -> Scan:
        hold, candidates = self.candidates(text, start)
        if is_plain:
            candidates = [(pattern, entry) for pattern, entry in candidates if not entry.exact]
        return merge((_scan(member, text, start) for member in candidates), hold)

    def _unfinished_in(self, text: str, start: int) -> Iterator[Match]:
        found = dict.fromkeys(self._always)
        for group in self._groups:
            if group.search(text, start, found) < len(text):
                found |= dict.fromkeys(group.awaiting_literal(text))
        for pattern, entry in found:
            with _blaming(entry):
                begun = pattern.unfinished_from(text, start)
            if begun < len(text):
                yield Match(begun, len(text), entry, certain=False)


def _cheapest_ways(entries: Sequence[Entry]) -> Iterator[tuple[str, set[str]]]:
    """Yields the head and literals by which to look up each pattern; none if it should always run.

    A way's cost is in runs of a pattern for each token. A head runs once for all who share it. A
    literal costs more if it is short, and so common, and if it sets off many patterns together.
    """
    if len(entries) <= _FEW:
        return (("", set()) for _ in entries)
    ways = [required_literals(entry.text) for entry in paced(entries)]
    heads = Counter(head for own in ways for head, _ in own)
    sharing = Counter(text for own in paced(ways) for _, texts in own for text in texts)

    def cost(way: tuple[str, set[str]]) -> float:
        head, texts = way
        runs = (sharing[text] / 8.0 ** min(len(text.encode()), 3) for text in texts)
        return max(runs, default=1) + (1 / heads[head] if head else 0)

    return (min([("", set()), *own], key=cost) for own in paced(ways))


class _Group:
    """Patterns that begin with the same `head`, by the literals that can follow it."""

    def __init__(self, head: str, members: dict[str, list[Member]], *, looks_ahead: bool) -> None:
        self._members = members
        self._reach = RECENT if looks_ahead else 0  # such a pattern may report a match late
        self._literals = Keys(members)
        # Testing for an opening is far quicker than a lookup. Short literals have shorter ones.
        self._shortest = min(map(len, members))
        self._openings = {k[: self._shortest if len(k) < _OPENING else _OPENING] for k in members}
        self._head = Attempts.of_head(head) if head else None

    def search(self, text: str, start: int, found: dict[Member, None]) -> int:
        """Adds the members with a literal in the text. Returns where another could still begin."""
        literals = self._literals
        openings = self._openings
        size = self._shortest
        first = max(0, start - self._reach)
        skeleton = Skeleton(text[first:])
        tail = skeleton.text
        for at in range(len(tail)):
            if tail[at : at + _OPENING] not in openings and tail[at : at + size] not in openings:
                continue
            for literal in literals.prefixes_of(tail[at : at + literals.longest]):
                found |= dict.fromkeys(self._members[literal])
        hold = len(text)
        for at in range(max(0, len(tail) - literals.longest), len(tail)):
            if literals.continues(tail[at:]):
                hold = first + skeleton.place_of(at)
                break
        hold = max(hold, start)
        if not self._head:
            return hold
        _, example = next(iter(self._members.values()))[0]
        with _blaming(example):
            return self._head.first_unfinished(text[:hold], start)

    def awaiting_literal(self, text: str) -> Iterator[Member]:
        """Yields the members whose literal could be under way at the text's end, or yet to come."""
        keys = self._literals.keys
        if not self._head:
            tail = Skeleton(text[-RECENT:]).text[-self._literals.longest :]
            begun = (tail[at:] for at in range(len(tail)))
            keys = [key for letters in begun for key in self._literals.starting_with(letters)]
        for key in keys:
            yield from self._members[key]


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
    return _too_slow(entry)


def _too_slow(entry: Entry) -> RequestError:
    error = too_slow(f"the pattern {shown(entry, [entry.text])}")
    return RequestError(f"{entry.origin}: {error}", param=entry.origin, code=error.code)


def _too_many(count: int, example: Entry) -> RequestError:
    return RequestError(
        f"{example.origin}: {count:,} patterns, such as {shown(example, [example.text])}, would "
        "run at one token, which takes too long. Give each some plain letters in a row that the "
        "others lack, or use words or substrings.",
        param=example.origin,
        code="pattern_too_slow",
    )


def _scan(member: Member, text: str, start: int) -> Scan:
    pattern, entry = member
    try:  # not `_blaming`, which would cost each pattern a microsecond at every token
        return pattern.scan(text, start, entry)
    except RequestError:
        raise _too_slow(entry) from None


@contextmanager
def _blaming(entry: Entry) -> Iterator[None]:
    """Replaces the error of a search that ran out of time, since that quotes the pattern."""
    try:
        yield
    except RequestError:
        raise _too_slow(entry) from None
