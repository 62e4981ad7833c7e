"""Finds the values of one rule's signatures. Each runs only near one of its keywords."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import regex

from logitsmith.cache import Cache
from logitsmith.checking.allowances import Mentions
from logitsmith.checking.detectors.signature import Signature, entropy_of
from logitsmith.checking.disclosure import shown
from logitsmith.checking.finders.finder import Finder
from logitsmith.checking.finders.patterns import compile_for_search, is_in, pattern_for, too_slow
from logitsmith.checking.match import RECENT, Entry, Match, Scan
from logitsmith.errors import RequestError

_CACHE = Cache(16 << 20)
_LAST_RUN = regex.compile(r"(?r)[!-~]*")


class Signatures(Finder):
    """A keyword counts if it stands in a match, or at most `RECENT` characters before it."""

    runs_patterns = True
    is_local = False  # `unless_line` reads a line from its start

    def __init__(self, entries: Mapping[Signature, Entry], spared: Mentions) -> None:
        self._members = list(entries.items())
        self._spared = spared
        self._by_keyword = defaultdict[str, list[int]](list)
        for number, signature in enumerate(entries):
            for keyword in signature.keywords or [""]:
                self._by_keyword[keyword].append(number)

    def scan(self, text: str, start: int) -> Scan:
        last_run = _LAST_RUN.match(text, start)  # a keyword may yet come in the middle of a key
        hold = last_run.start() if last_run else len(text)
        matches: list[Match] = []
        for signature, entry in self._near(text, start):
            try:
                scan = self._scan_for(signature, entry, text, start)
            except RequestError:
                raise _too_slow(entry) from None
            hold = min(hold, scan.hold)
            matches += scan.matches
        return Scan(hold, matches)

    def unfinished(self, text: str, start: int) -> Iterator[Match]:
        """Only a last run without spaces is reported, unless the match has several lines."""
        last_run = _LAST_RUN.match(text, start)
        first = last_run.start() if last_run else start
        for signature, entry in self._near(text, start):
            try:
                begun = pattern_for(signature.pattern).unfinished_from(text, start)
            except RequestError:
                raise _too_slow(entry) from None
            rest = text[begun:]
            if "\n" in rest.strip() and _has_keyword(signature, rest):
                yield Match(begun, len(text), entry, certain=False)
            elif rest and not text[first:].isalpha() and _has_keyword(signature, rest):
                yield Match(max(begun, first), len(text), entry, certain=False)

    def _near(self, text: str, start: int) -> list[tuple[Signature, Entry]]:
        recent = text[max(start - 2 * RECENT, 0) :].lower()
        found = filter(recent.__contains__, self._by_keyword)
        numbers = {number for keyword in found for number in self._by_keyword[keyword]}
        return [self._members[number] for number in sorted(numbers)]

    def _scan_for(self, signature: Signature, entry: Entry, text: str, start: int) -> Scan:
        """What a pattern asks for before its value is held along with that."""
        pattern = pattern_for(signature.pattern)
        hold = pattern.unfinished_from(text, start)
        matches = []
        for found in pattern.matches_in(text, max(start - RECENT, 0)):
            first, end = _value_in(found, signature.group)
            certain = found.start() < hold and found.end() < len(text)
            if not certain:
                hold = min(hold, max(found.start(), start))
            if first >= start and self._counts(signature, found, text[first:end]):
                matches.append(Match(first, end, entry, certain))
        return Scan(hold, matches)

    def _counts(self, signature: Signature, found: "regex.Match[str]", value: str) -> bool:
        text = found.string
        if not value or not _has_keyword(
            signature, text[max(found.start() - RECENT, 0) : found.end()]
        ):
            return False
        if signature.entropy and entropy_of(value) <= signature.entropy:
            return False
        if any(map(value.lower().__contains__, signature.stopwords)) or self._spared.hold(value):
            return False
        line = text[text.rfind("\n", 0, found.start()) + 1 : found.end()]
        return not (
            _has_any(signature.unless_value, value)
            or _has_any(signature.unless_match, found[0])
            or _has_any(signature.unless_line, line)
        )


def exception_for(source: str) -> "regex.Pattern[str]":
    """Compiles a pattern that spares a match, or refuses it."""
    return _CACHE.get(source, lambda: compile_for_search(source), sys.getsizeof)


def _value_in(found: "regex.Match[str]", group: int) -> tuple[int, int]:
    """Returns the span of the named group, or of the first that has any text, or of the match."""
    if group:
        return found.span(group)
    filled = (number for number, text in enumerate(found.groups(), 1) if text)
    return found.span(next(filled, 0))


def _has_keyword(signature: Signature, text: str) -> bool:
    return not signature.keywords or any(map(text.lower().__contains__, signature.keywords))


def _has_any(sources: Sequence[str], text: str) -> bool:
    return any(is_in(exception_for(source), text) for source in sources)


def _too_slow(entry: Entry) -> RequestError:
    error = too_slow(f"the pattern of {shown(entry, [entry.text])}")
    return RequestError(f"{entry.origin}: {error}", param=entry.origin, code=error.code)
