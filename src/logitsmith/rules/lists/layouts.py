"""Whether a text is a table. It is one only if it says so: by Markdown, a header or its numbers."""

import re
from itertools import groupby, takewhile
from typing import NamedTuple

from logitsmith.errors import RequestError, quote
from logitsmith.pacing import paced
from logitsmith.rules.lists.numbers import MEANINGS
from logitsmith.rules.lists.syntax import BAR, BULLET, Row, row_of, rows_of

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
    "replacements": r"use(?: instead| this)?|instead(?: use)?|replace (?:with|by)"
    r"|(?:prefer(?:red)?|replacements?|alternatives?|suggest(?:ed|ions?))(?: \w+)?",
    "notes": r"(?:note|comment|reason|example|kind|type|source)s?|category|why|use \w+",
}
_OF_ENTRIES = ("avoided", "token ids", "phrases", "ids")
_ANY_NAME = "|".join(_HEADINGS.values())
_NAME = re.compile(r'(?i)"?(?!nan\b|inf|none|null|ban\b|true)[^\W\d][^\d/]*')  # no spoilt number
_DASHES = re.compile(r"(?=.*(?:--|:-|-:|\|-\|))[-:|,;\s]+")  # such as |---|:-:|
_LOOSE = re.compile(r"[,;] ")  # which spreadsheets do not write
_PROSE = re.compile(r"[,;] +[^\W\dA-Z]")  # as in "avoid, at all costs"
_MOST_TITLES = 5
# The comma of "Paris, 1920" or "1,000 years" is no separator.
NUMBER_IN_PHRASE = re.compile(r", (?:1\d|20)\d\d$|^\d{1,3},\d{3}\b")
_NUMBER = r"[-+−]?[0-9.,]{0,19}[0-9]"
# The separators, as patterns. The least likely in a phrase comes first.
_IN_TABLES = ("\t", ";", r"\|", ",")
_IN_PAIRS = ("(?<!-)-+>|=>|→", "\t", r"\|", ";", "=", ",", ":")
_SPACED = (
    rf"(?<=[^\s,;])(?:: | *=| *(?<!\d):| ) *+(?={_NUMBER},? *$)|(?<=\d),$"  # "delve: -5,"
    rf"| (?<=^ *{_NUMBER} )(?! *$|.*\d *$)"  # "12 delve"
    rf"|[ :=](?i:(?<=^ *(?:{_ANY_NAME}).)[ :=]*(?=(?:{_ANY_NAME}) *$))"  # "Word: Bias"
)


class Table(NamedTuple):
    """`titles` are the lines around it that are no part of it. `header` may be empty."""

    titles: list[Row]
    header: dict[int, str]
    rows: list[Row]


def heading(name: str) -> str:
    """Returns what a name says that its column holds, or "" if it is no known name."""
    words = " ".join(re.findall(r"[^\W_]+", re.sub(r"\(.*\)", "", name[:80]).lower()))
    return next((kind for kind, names in _HEADINGS.items() if re.fullmatch(names, words)), "")


def find_tables(text: str, format: str | None, is_sheet: bool) -> list[Table]:
    """Returns none for a plain list."""
    if "|" in text and (tables := _markdown_tables(text)):
        return tables
    separators = _IN_PAIRS if format == "replacements" else _IN_TABLES
    for separator in (mark for mark in separators if re.search(mark, text)):
        rows, has_tabs = _filled(rows_of(text, separator)), separator == "\t"  # no phrase has one
        table = _table(rows, format in MEANINGS or has_tabs, is_sheet or has_tabs)
        if table and (format != "replacements" or format in map(heading, table.header.values())):
            return [table]
    if format == "replacements":  # a pair a line, around the separator that most lines have
        separator = max(separators, key=lambda mark: len(re.findall(f"(?:{mark}).*", text)))
        return [Table([], {}, rows_of(text, separator))]
    rows = rows_of("\n".join(map(str.strip, text.split("\n"))), _SPACED)
    table = _table(rows, is_sure=True, is_sheet=False) or Table([], {}, rows)
    # A space or a colon is a weak separator: "Catch 22" and "9:30" are phrases.
    pairs = [row for row in table.rows if row.is_pair]
    is_marked = pairs == table.rows or all(re.search("[:=]", row.text) for row in pairs)
    is_plain = pairs and is_marked and (table.header or _has_negative(pairs))
    return [table] if format in MEANINGS or is_plain else []


def _markdown_tables(text: str) -> list[Table]:
    """A run of lines with bars begins a table if its second line is a row of dashes."""
    tables: list[Table] = []
    outside: list[Row] = []
    lines = paced(enumerate(map(str.strip, text.split("\n")), 1), 1024)
    for has_bars, run in groupby(lines, lambda line: "|" in line[1]):
        rows = [_markdown_row(f"line {number}", line) for number, line in run]
        if has_bars and rows[1:] and _DASHES.fullmatch(rows[1].text):
            del rows[1]
            tables.append(Table(outside, {} if rows[0].is_pair else rows.pop(0).cells, []))
        (tables[-1].rows if tables and has_bars else outside).extend(_filled(rows))
    if tables and (odd := next((r for r in outside if re.match(rf"\||{BULLET}", r.text)), None)):
        fix = "Move it into the table, or put # before it"
        raise RequestError(f"{odd.place}: {quote(odd.text)} is outside the table. {fix}.")
    return tables


def _markdown_row(place: str, line: str) -> Row:
    cells = re.split(BAR, line.removeprefix("|"))
    return row_of(place, line, (cell.replace(r"\|", "|") for cell in cells))


def _table(rows: list[Row], is_sure: bool, is_sheet: bool) -> Table | None:
    """A header is above the first row with a number, and the rows above a header are titles."""
    for at, row in enumerate(takewhile(lambda row: not row.is_pair, rows[: _MOST_TITLES + 1])):
        titles, below = rows[:at], rows[at + 1 :]
        # Any names will do for the first row of several cells, if entries with numbers follow it.
        is_first = all(len(title.cells) == 1 or ", " in title.text for title in titles)
        if _is_header(row, below, is_sheet, is_first and _has_numbers(below, is_sure)):
            return Table(titles, row.cells, below)
    is_apart = rows[1:] and rows[0].place == "line 1" and rows[1].place != "line 2"
    is_title = is_apart and len(rows[0].cells) == 1 and " " in rows[0].text
    if is_title and all(row.is_pair for row in rows[1:]) and _has_numbers(rows[1:], is_sure):
        return Table(rows[:1], {}, rows[1:])
    return Table([], {}, rows) if _has_numbers(rows, is_sure) else None


def _is_header(row: Row, below: list[Row], is_sheet: bool, takes_any_names: bool) -> bool:
    """Whether the row has a name such as `text`, or any names, and a sign that it is no entry."""
    kinds = {name.lower(): heading(name) for name in row.cells.values()}
    names = [name for name in row.cells.values() if kinds[name.lower()] in _OF_ENTRIES]
    known = sum(map(bool, kinds.values()))
    if len(kinds) == 1:  # pandas gives its index no name
        return bool(names and below) and 0 not in row.cells and all(r.is_pair for r in below)
    if below and len(below[0].cells) == 1 and _LOOSE.search(row.text):  # "Terms, Conditions"
        return False
    if names and known == len(row.cells):
        return True
    is_prose = _PROSE.search(row.text)
    named = (column for column, name in row.cells.items() if _NAME.fullmatch(name))
    if any(c in next((r for r in below if c in r.cells), row).numbers for c in named):
        is_alike = names and _LOOSE.search(below[0].text)  # as "word, logit" is above "a, -3"
        return bool(takes_any_names and is_alike if is_prose else takes_any_names or names)
    if is_prose or not names or not below or below[0].is_pair:  # its numbers would have a name
        return False
    is_grid = not _LOOSE.search(row.text) or all(len(other.cells) > 1 for other in below)
    is_first = is_sheet or names[0] == row.cells.get(0)
    return known > 1 or bool(is_grid and is_first and re.search("[A-Z]|word|phrase", names[0]))


def _has_numbers(rows: list[Row], is_sure: bool) -> bool:
    """Whether rows hold entries with numbers, rather than phrases such as "July 4, 1776"."""
    pairs = [row for row in rows if row.is_pair]
    if is_sure or _has_negative(pairs):
        return bool(pairs)
    are_phrases = all(NUMBER_IN_PHRASE.search(row.text) for row in rows)
    return not are_phrases and pairs == rows and (len(rows) > 1 or len(rows[0].cells) == 2)


def _has_negative(rows: list[Row]) -> bool:
    return any(number < 0 for row in rows for number in row.numbers.values())


def _filled(rows: list[Row]) -> list[Row]:
    """Drops rows of dashes. Those in a single cell are an entry: people do ban "--"."""
    return [r for r in rows if len(r.cells) == 1 or (r.cells and not _DASHES.fullmatch(r.text))]
