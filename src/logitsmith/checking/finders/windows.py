"""Scans a long text a window at a time, so that a finder's copies of it stay small."""

from logitsmith.checking.finders.finder import Finder
from logitsmith.checking.match import Entry, Match, Scan

WINDOW = 1 << 18  # characters
CONTEXT = 1 << 12  # characters before a window, which a finder may look at


def scan_in_windows(finder: Finder, text: str, start: int) -> Scan:
    """Returns what `finder.scan` would. Each window goes on from the last one's hold."""
    if not finder.is_local:
        return finder.scan(text, start)
    found: dict[tuple[int, int, Entry], Match] = {}
    size = WINDOW
    reported = 0  # a finder may report again what ends before its `start`
    while True:
        first = max(start - CONTEXT, 0)
        end = start + size
        scan = finder.scan(text[first:end], start - first)
        matches = [m._replace(start=first + m.start, end=first + m.end) for m in scan.matches]
        is_last = end >= len(text)
        hold = min([first + scan.hold, *(match.start for match in matches if not match.certain)])
        if not is_last:
            hold = finder.resume_point(hold, matches)
        for match in matches:
            if match.end > reported and (is_last or match.start < hold):
                found[match.start, match.end, match.entry] = match
        if is_last:
            return Scan(first + scan.hold, list(found.values()))
        size = WINDOW if hold - start > size // 2 else 4 * size  # a long hold needs a larger one
        start = max(start, hold)
        reported = start
