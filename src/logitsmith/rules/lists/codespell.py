"""The dictionaries of codespell, whose lines are `old->new`."""

import re

import regex

from logitsmith.errors import RequestError, quote
from logitsmith.pacing import paced
from logitsmith.rules.lists.collector import Collector
from logitsmith.rules.lists.syntax import BLANK, ListEntry

_LINE = re.compile(r"(?P<old>\w(?:[^>]*[^\s>-])?)->(?P<new>[^\s>][^>]*|,?)")
_IN_A_WORD = r"[\w'’-]"  # to codespell
# Other entries become patterns with codespell's own word edges. As `words`, "ons" would match in
# "add-ons", "doesn'" in "doesn't" and "clockwíse" in "clockwise". So would "didn" in "didn't".
_SAFE_AS_WORDS = re.compile(r"\w[ -~’]{2,}\w", re.ASCII)


def is_dictionary(lines: list[ListEntry]) -> bool:
    """Whether most lines are a pair around an arrow that has no spaces."""
    pairs = [line for line in lines if "->" in line.text and _LINE.fullmatch(line.text)]
    return 2 * len(pairs) > len(lines)


def read_codespell(collector: Collector, lines: list[ListEntry]) -> str:
    """Replaces what codespell would correct by itself, and bans what it would only report."""
    collector.scope = ("prose",)  # some entries become patterns, which would cover code too
    entries = [_entry(line) for line in paced(lines, 1024)]
    right_spellings = "\n".join(entry.value for entry in entries).lower()
    parts_of_right_words = set(re.findall(r"\w+(?=['’-]\w)|(?<=\w['’-])\w+", right_spellings))
    for place, old, new in paced(entries, 1024):
        value = new
        if "," in new or not new:  # several corrections, or one with a reason not to make it
            collector.warn("Banned, for want of a single correction: {}.", old)
            value = BLANK
        if old.lower() in parts_of_right_words or not _SAFE_AS_WORDS.fullmatch(old):
            pattern = f"(?i)(?<!{_IN_A_WORD}){regex.escape(old)}(?!{_IN_A_WORD})"
            collector.add("codespell", [ListEntry(place, pattern, value)], "regex")
        else:
            collector.add("codespell", [ListEntry(place, old, value)])
    return "codespell"


def _entry(line: ListEntry) -> ListEntry:
    pair = _LINE.fullmatch(line.text)
    if not pair:
        fix = "Correct it, or put # before it"
        raise RequestError(f"{line.place}: {quote(line.text)} is not old->new. {fix}.")
    return ListEntry(line.place, pair["old"], pair["new"])
