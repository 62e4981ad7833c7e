"""Takes the bullets and numbers off a list's lines."""

import re

from logitsmith.errors import RequestError, quote
from logitsmith.rules.lists.collector import Collector
from logitsmith.rules.lists.syntax import BULLET, ListEntry

# Arrows, shapes, crosses and the like, and a number with no space after it. A phrase may begin so.
_DOUBTFUL_BULLET = (
    r"(?:[\u2190-\u2bff🔴-🔽🚫🛑👉👍👎]\ufe0f?[^\S\n]*+(?=[\w\"'“`*])|–[^\S\n]++(?=\S)"
    r"|\d{1,5}[.)](?=[^\W\d](?:[^\W\d]|['’ -])))"
)
_TICK = re.compile("[✅✓✔👍]")


def without_bullets(collector: Collector, text: str, lines: list[ListEntry]) -> str | None:
    """Returns the text without its bullets, or None if too few of its lines have one."""
    plain, plain_count = re.subn(rf"(?m)^[ \t]*{BULLET}", "", text)
    has_bullets = plain_count >= min(2, len(lines))
    if has_bullets:
        text = plain
    doubtful = re.compile(rf"(?m)^[ \t]*{_DOUBTFUL_BULLET}")
    marked = [line.strip() for line in text.split("\n") if doubtful.match(line)]
    if 2 * len(marked) > len(lines):
        if not all(_TICK.match(line) for line in marked):
            _check_no_ticks(lines)
        collector.warn("Read without the bullet, which the format `lines` would keep: {}.", *marked)
        return doubtful.sub("", text)
    return text if has_bullets else None


def _check_no_ticks(lines: list[ListEntry]) -> None:
    """Refuses a list with ticks among its other bullets, since those mark the words to prefer."""
    for line in lines:
        if _TICK.search(line.text):
            raise RequestError(
                f"{line.place}: {quote(line.text)} could show a word to prefer. Keep only the "
                "entries to ban, or name the format: lines."
            )
