"""Entries that look as if they were typed in another tool's syntax."""

import re
from collections.abc import Callable, Iterator
from itertools import chain
from typing import NamedTuple

from logitsmith.errors import listed
from logitsmith.rules.rule import Rule

MOST_TYPED = 16  # entries; a longer list was hardly typed by hand


class _Slip(NamedTuple):
    """A mistake that shows in an entry's text, such as another tool's syntax."""

    selectors: tuple[str, ...]
    syntax: str
    remark: str
    applies: Callable[[Rule], object] = lambda rule: True


_LITERAL = "is taken literally."
_SLIPS = (
    _Slip(
        ("words", "substrings"),
        r'[^\W\d][,\n][^\W\d]|^(\w+), (?!\1$)\w+(?:, \w+)*$|^\[".*"\]$',
        f"{_LITERAL} If it is several entries, give each on its own.",
    ),
    _Slip(
        ("substrings",),
        r"\A *[\n\t]\s*\S|\S *[\n\t]\s*\Z",
        'matches any whitespace there, a space too. A rule with "exact": true does not.',
        lambda rule: not rule.exact and rule.shift < 0,
    ),
    _Slip(("words",), r"^\w+\*$", f"{_LITERAL} There are no wildcards; use substrings or regex."),
    _Slip(("regex",), r"^/.+/[a-z]*$", f"{_LITERAL} Leave out the slashes; write flags as (?i)."),
    _Slip(("regex",), "\b", "holds a backspace. In JSON, write a word edge as \\\\b."),
    _Slip(("chars",), r"a-z|A-Z|0-9", f"{_LITERAL} There are no ranges; use classes or regex."),
    _Slip(("chars",), r"\\[nrtux]", f"{_LITERAL} There are no escapes; give the character itself."),
    _Slip(
        ("chars",),
        r"\S,? \S|([ -~]).*\1",
        "selects each of its characters, spaces and commas too. For a text, use substrings.",
        lambda rule: rule.shift < 0,
    ),
)


def taken_literally(rule: Rule) -> Iterator[str]:
    """Yields remarks on entries in another tool's syntax, in lists short enough to be typed."""
    for slip in _SLIPS:
        entries = [rule.entries(name) for name in slip.selectors]
        if 0 < sum(map(len, entries)) <= MOST_TYPED and slip.applies(rule):
            short = (text for text in chain(*entries) if len(text) < 1000)
            odd = [text for text in short if re.search(slip.syntax, text)]
            if odd:
                yield f"{listed(odd, 3)} {slip.remark}"
