"""Lists that give a preferred word beside each one to avoid. They become `replace` rules."""

import re
from collections.abc import Iterable
from typing import Any

from logitsmith.errors import RequestError, quote
from logitsmith.pacing import paced
from logitsmith.rules.lists.collector import BAN, Collector
from logitsmith.rules.lists.layouts import heading
from logitsmith.rules.lists.syntax import Row, numbered, rows_of, unquoted
from logitsmith.rules.rule import Rule, check_text

Swap = tuple[str, Any, Any]  # its place in the file, the entry, and what to write for it

_ARROW = re.compile(r"\s*(?:-+>|=>|→)\s*")
_OLD = re.compile("(?i)old|from|find|wrong|incorrect|original|before")
_NEW = re.compile("(?i)new|to|replace|right|correct|after|with")
# Such as "use, employ", "(omit)" or a dash for a cell that is left empty.
_NO_PLAIN_TEXT = re.compile(
    r"(?i)\w ?[,;/|] ?\w|\w or \w|\(.*\)|^[-–—]$|^(?:n/a|none|omit|delete|remove)$"
)


def read_text(collector: Collector, text: str) -> str:
    """Reads a pair from each line, for a file whose format is named."""
    rows = _rows(text)
    if odd := next((row for row in rows if 0 not in row.cells or max(row.cells) > 1), None):
        fix = "Give an entry and one text to write for it, in quotes if it has a separator"
        raise RequestError(f"{odd.place}: {quote(odd.text)} is no pair. {fix}.")
    swaps = [(at, unquoted(cells[0]), unquoted(cells.get(1, ""))) for at, _, cells in rows]
    if swaps[1:] and _is_header(*swaps[0][1:]):
        collector.warn("Skipped as the header: {}.", *swaps.pop(0)[1:])
    return add_swaps(collector, swaps)


def add_swaps(collector: Collector, swaps: Iterable[Swap]) -> str:
    """Adds each entry with its preferred text. One that has none is banned."""
    for place, entry, preferred in paced(swaps, 1024):
        has_none = preferred in ("", None)
        collector.add(place, "words", entry, BAN if has_none else replacing(place, preferred))
        if has_none:
            collector.warn("Banned for want of a preferred word: {}.", entry)
        elif _NO_PLAIN_TEXT.search(preferred):
            collector.warn(
                "Written as it stands, though it seems a choice or a note: {}.", preferred
            )
    return "replacements"


def replacing(place: str, value: object) -> Rule:
    """Returns the action that writes a value."""
    try:
        return Rule("replace", check_text("replace", value))
    except RequestError as error:
        raise RequestError(f"{place}: {error}") from None


def _rows(text: str) -> list[Row]:
    """Splits by the separator that most lines have. Of equals, the least likely in a phrase."""
    lines = [line for _, line in numbered(text)]
    by_arrow = sum(bool(_ARROW.search(line)) for line in lines)
    counts = {mark: sum(mark in line for line in lines) for mark in "\t|;=,:"}
    if by_arrow >= max(counts.values()):
        return [Row(at, line, dict(enumerate(_ARROW.split(line)))) for at, line in numbered(text)]
    return list(rows_of(text, max(counts, key=counts.__getitem__)))


def _is_header(first: str, second: str) -> bool:
    is_old = _OLD.fullmatch(first) or heading(first) in ("avoided", "phrases")
    return bool(is_old and (_NEW.fullmatch(second) or heading(second) == "preferred"))
