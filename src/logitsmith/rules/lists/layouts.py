"""Whether a text is a table. It is one only if it says so: by Markdown, a header or its numbers."""

import re
from itertools import groupby, takewhile
from typing import NamedTuple

from logitsmith.errors import RequestError, quote
from logitsmith.pacing import paced
from logitsmith.rules.lists.syntax import BULLET, Row, number_in, numbered, rows_of

_HEADINGS = {  # what a column holds, and the names that say so
    "avoided": r"avoid|instead of|do ?n.?t use|(?:word|phrase|term)s? to (?:avoid|ban|block)",
    "token ids": r"token ids?",
    "phrases": r"(?:ban(?:ned)?|bad|forbidden|black|block(?:ed)?|slop|stop)? ?"
    r"(?:(?:key)?words?|phrases?|terms?|strings?|tokens?|texts?|entry|entries|list)(?: list)?",
    "ids": r"ids?",
    "biases": r"(?:logit )?bias(?:es)?(?: value)?|penalty|penalties",
    "multipliers": r"(?:prob(?:ability)? )?multipliers?",
    "counts": r"(?:count|frequency|freq|occurrence)s?",
    "factors": r"(?:prob(?:ability)? )?(?:factor|scale|adjustment)s?",
    "values": r"(?:value|weight|boost|score|rank|severity)s?",
    "preferred": r"use(?: instead| this)?|instead(?: use)?|replace (?:with|by)"
    r"|(?:prefer(?:red)?|replacements?|alternatives?|suggest(?:ed|ions?))(?: \w+)?",
    "notes": r"(?:note|comment|reason|example|kind|type|source)s?|category|why|use \w+",
}
_ANY_NAME = "|".join(_HEADINGS.values())
_MOST_TITLES = 5
_DASHES = re.compile(r"(?=.*(?:--|:-|-:|\|-\|))[-:|,;\s]+")  # such as |---|:-:|
_LOOSE = re.compile(r"[,;] ")  # which spreadsheets do not write
_PROSE = re.compile(r"[,;] +[^\W\dA-Z]")  # as in "avoid, at all costs"
_NAME = re.compile(r'(?i)"?(?!nan\b|inf|none|null|ban\b|true)[^\W\d][^\d/]*')  # no spoilt number
# The comma of "Paris, 1920" or "1,000 years" is no separator.
NUMBER_IN_PHRASE = re.compile(r", (?:1\d|20)\d\d$|^\d{1,3},\d{3}\b")
_NUMBER = r"([-+−]?[0-9.,]{0,19}[0-9])"
# What lies between the entry and the number in "12 delve", "delve 12" or "delve: -5".
SPACED = re.compile(rf"^{_NUMBER} ++(?!.*\d$)|(?<=[^ ,;])(?:: | *=| *(?<!\d):| ) *+{_NUMBER},?$")
_TWO_NAMES = re.compile(rf"(?i)({_ANY_NAME})[ :=]+({_ANY_NAME})")  # "Word: Bias" above such lines


class Table(NamedTuple):
    """`titles` are the lines around it that are no part of it. `header` may be empty."""

    titles: list[str]
    header: dict[int, str]
    rows: list[Row]


def find_tables(text: str, *, is_named: bool, is_sheet: bool) -> list[Table]:
    """Returns none for a plain list. `is_named` is whether the user named a format with numbers."""
    if "|" in text and (tables := markdown_tables(text)):
        return tables
    for separator in filter(text.__contains__, "\t;|,"):
        rows = [row for row in rows_of(text, separator) if not _is_ruler(row)]
        has_tabs = separator == "\t"  # which are in no phrase
        if table := _table(rows, is_sure=is_named or has_tabs, is_sheet=is_sheet or has_tabs):
            return [table]
    rows = [_spaced_row(*line) for line in paced(numbered(text), 1024)]
    table = _table(rows, is_sure=True, is_sheet=False) or Table([], {}, rows)
    # A space or a colon is a weak separator: "Catch 22" and "9:30" are phrases.
    pairs = [*filter(_is_pair, table.rows)]
    is_marked = pairs == table.rows or all(re.search("[:=]", row.text) for row in pairs)
    is_plain = pairs and is_marked and (table.header or _has_negative(pairs))
    return [table] if is_named or is_plain else []


def heading(name: str) -> str:
    """Returns what a name says that its column holds, or "" if it is no known name."""
    words = " ".join(re.findall(r"[^\W_]+", re.sub(r"\(.*\)", "", name[:80]).lower()))
    return next((kind for kind, names in _HEADINGS.items() if re.fullmatch(names, words)), "")


def markdown_tables(text: str) -> list[Table]:
    """A run of lines with bars begins a table if its second line is a row of dashes."""
    tables: list[Table] = []
    outside: list[Row] = []
    lines = paced(enumerate(map(str.strip, text.split("\n")), 1), 1024)
    for has_bars, run in groupby(lines, lambda line: "|" in line[1]):
        rows = [_markdown_row(f"line {number}", line) for number, line in run if line]
        if has_bars and rows[1:] and _DASHES.fullmatch(rows[1].text):
            del rows[1]
            tables.append(Table([], {} if _is_pair(rows[0]) else rows.pop(0).cells, []))
        rows = [row for row in rows if row.cells and not _is_ruler(row)]
        (tables[-1].rows if tables and has_bars else outside).extend(rows)
    for place, line, _ in outside if tables else ():
        if line[0] == "|" or re.match(BULLET, line):
            fix = "Move it into the table, or put # before it"
            raise RequestError(f"{place}: {quote(line)} is outside the table. {fix}.")
        tables[0].titles.append(line)
    return tables


def _markdown_row(place: str, line: str) -> Row:
    cells = (cell.strip().replace(r"\|", "|") for cell in re.split(r"(?<!\\)\|", line))
    first = -1 if line[0] == "|" else 0  # there is no column before an opening bar
    return Row(place, line, {column: cell for column, cell in enumerate(cells, first) if cell})


def _spaced_row(place: str, line: str) -> Row:
    is_header = _TWO_NAMES.fullmatch(line)
    cells = is_header.groups() if is_header else filter(None, SPACED.split(line, maxsplit=1))
    return Row(place, line, dict(enumerate(cells)))


def _table(rows: list[Row], *, is_sure: bool, is_sheet: bool) -> Table | None:
    """A header is above the first row with a number, and the rows above a header are titles."""
    for at, row in enumerate(takewhile(lambda row: not _is_pair(row), rows[: _MOST_TITLES + 1])):
        titles, below = rows[:at], rows[at + 1 :]
        # Any names will do for the first row of several cells, if entries with numbers follow it.
        is_first = all(len(title.cells) == 1 or ", " in title.text for title in titles)
        may_head = is_first and len(row.cells) > 1 and not _PROSE.search(row.text)
        heads_numbers = may_head and _is_over_numbers(row, below) and _has_numbers(below, is_sure)
        if heads_numbers or _names_entries(row, below, is_sheet):
            return Table([title.text for title in titles], row.cells, below)
    is_apart = rows[1:] and rows[0].place == "line 1" and rows[1].place != "line 2"
    is_title = is_apart and len(rows[0].cells) == 1 and " " in rows[0].text
    if is_title and all(map(_is_pair, rows[1:])) and _has_numbers(rows[1:], is_sure):
        return Table([rows[0].text], {}, rows[1:])
    return Table([], {}, rows) if _has_numbers(rows, is_sure) else None


def _names_entries(row: Row, below: list[Row], is_sheet: bool) -> bool:
    """Whether the row has a name such as `text` and some sign that this is no entry."""
    kinds = {name: heading(name) for name in row.cells.values()}
    names = [name for name in kinds if kinds[name] in ("avoided", "token ids", "phrases", "ids")]
    if not names or len({*map(str.lower, kinds)}) < len(row.cells):  # "words, words, words"
        return False
    if len(kinds) == 1:  # pandas gives its index no name
        return 0 not in row.cells and bool(below) and all(map(_is_pair, below))
    firsts = [other for other in below[:1] if len(other.cells) > 1]
    if below and not firsts and _LOOSE.search(row.text):  # "Terms, Conditions" above "delve"
        return False
    if all(kinds.values()):
        return True
    if any(_is_pair(other) and not _is_over_numbers(row, [other]) for other in firsts):
        return False  # a header names the column of numbers, and "word,,overused" does not
    if _PROSE.search(row.text) or not below:
        is_alike = all(_LOOSE.search(other.text) for other in firsts)
        return is_alike and _is_over_numbers(row, below) and _has_numbers(below, is_sure=False)
    is_in_place = is_sheet or names[0] == row.cells.get(0)
    is_grid = not _LOOSE.search(row.text) or all(len(other.cells) > 1 for other in below)
    is_sure = is_in_place and is_grid and re.search("[A-Z]|word|phrase", names[0])
    return bool(is_sure) or sum(map(bool, kinds.values())) > 1 or _is_over_numbers(row, below)


def _is_over_numbers(row: Row, below: list[Row]) -> bool:
    named = (column for column, name in row.cells.items() if _NAME.fullmatch(name))
    firsts = (next((r.cells[c] for r in below if c in r.cells), "") for c in named)
    return any(number_in(cell) is not None for cell in firsts)


def _has_numbers(rows: list[Row], is_sure: bool) -> bool:
    """Whether rows hold entries with numbers, rather than phrases such as "July 4, 1776"."""
    pairs = [*filter(_is_pair, paced(rows, 1024))]
    if is_sure or _has_negative(pairs):
        return bool(pairs)
    are_phrases = all(NUMBER_IN_PHRASE.search(row.text) for row in rows)
    return not are_phrases and pairs == rows and (len(rows) > 1 or len(rows[0].cells) == 2)


def _has_negative(rows: list[Row]) -> bool:
    return any((number_in(cell) or 0) < 0 for row in rows for cell in row.cells.values())


def _is_ruler(row: Row) -> bool:
    """Dashes in a single cell are an entry: people do ban "--"."""
    return len(row.cells) > 1 and bool(_DASHES.fullmatch(row.text))


def _is_pair(row: Row) -> bool:
    return len(row.cells) > 1 and any(number_in(cell) is not None for cell in row.cells.values())
