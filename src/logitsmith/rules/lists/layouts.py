"""Finds the tables in a text. One counts only if Markdown, a header or its numbers show it."""

import re
from itertools import groupby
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
    "counts": r"(?:count|frequency|freq|occurrence)s?|n",
    "factors": r"(?:prob(?:ability)? )?(?:factor|scale|adjustment)s?",
    "values": r"(?:value|weight|boost|score|rank|severity)s?",
    "replacements": r"use(?: instead| this)?|instead(?: use)?|replace (?:with|by)"
    r"|(?:prefer(?:red)?|replacements?|alternatives?|suggest(?:ed|ions?))(?: \w+)?",
    "notes": r"(?:note|comment|reason|example|kind|type|source)s?|category|why|use \w+",
}
_ENTRY_HEADINGS = ("avoided", "token ids", "phrases", "ids")
_ANY_NAME = "|".join(_HEADINGS.values())
# What may name a column. A misspelt number, such as "nan", may not.
_NAME = re.compile(r'(?i)"?(?!nan\b|inf|none|null|ban\b|true)[^\W\d][^\d/]*')
_DASHES = re.compile(r"(?=.*(?:--|:-|-:|\|-\|))[-:|,;\s]+")  # such as |---|:-:|
_SPACED_SEPARATOR = re.compile(r"[,;] ")  # which spreadsheets do not write
_PROSE = re.compile(r"[,;] +[^\W\dA-Z]")  # as in "avoid, at all costs"
_MOST_TITLES = 5
# The comma of "Paris, 1920" or "1,000 years" is no separator.
NUMBER_IN_PHRASE = re.compile(r", (?:1\d|20)\d\d$|^\d{1,3},\d{3}\b")
# A line of names, and below it a row's number and a separator.
_DATA_FRAME_START = re.compile(r'\n*+.+\n"?\d+"?(?P<separator>[,;\t|]|(?<=") )')
_UNNAMED = re.compile(r"Unnamed: \d+(?:\.\d+)?")
_NUMBER = r"[-+−]?[0-9.,]{0,19}[0-9]"
# The separators, as patterns. The least likely in a phrase comes first.
_IN_TABLES = ("\t", ";", r"\|", ",")
_IN_PAIRS = ("(?<!-)-+>|=>|→", "\t", r"\|", ";", "=", ",", ":")
# A space, a colon or an equals sign, where it stands beside a number or between columns' names.
_WEAK_SEPARATOR = (
    rf"(?<=[^\s,;])(?:: | *=| *(?<!\d):| ) *+(?={_NUMBER},? *$)|(?<=\d),$"  # "delve: -5,"
    rf"| (?<=^ *{_NUMBER} )(?! *$|.*\d *$)"  # "12 delve"
    rf"|[ :=](?i:(?<=^ *(?:{_ANY_NAME}).)[ :=]*(?=(?:{_ANY_NAME}) *$))"  # "Word: Bias"
)


class ListTable(NamedTuple):
    """A table that was found in a text."""

    titles: list[Row]  # the lines around it that are no part of it
    header: dict[int, str]  # the columns' names, if it has any
    rows: list[Row]


def heading(name: str) -> str:
    """Returns what a name says that its column holds, or "" if it is no known name."""
    without_brackets = re.sub(r"\(.*\)", "", name[:80])
    words = " ".join(re.findall(r"[^\W_]+", without_brackets.lower()))
    for kind, names in _HEADINGS.items():
        if re.fullmatch(names, words):
            return kind
    return ""


def find_tables(text: str, format: str | None, is_sheet: bool) -> list[ListTable]:
    """Returns the tables in a text, which are none for a plain list.

    `format` is the one that the user named, and `is_sheet` says that the file is a CSV or a TSV.
    """
    if "|" in text and (tables := _markdown_tables(text)):
        return tables
    if table := _data_frame(text, format):
        return [table]
    separators = _IN_PAIRS if format == "replacements" else _IN_TABLES
    for separator in separators:
        if not re.search(separator, text):
            continue
        rows = _without_dash_rows(rows_of(text, separator))
        has_tabs = separator == "\t"  # which is a strong sign, since no phrase has one
        table = _table_in(
            rows, expects_numbers=format in MEANINGS or has_tabs, is_sheet=is_sheet or has_tabs
        )
        if table is None:
            continue
        if format != "replacements" or "replacements" in map(heading, table.header.values()):
            return [table]
    if format == "replacements":  # a pair a line, around the separator that most lines have
        separator = max(separators, key=lambda mark: len(re.findall(f"(?:{mark}).*", text)))
        return [_bare_table(rows_of(text, separator))]
    return _weakly_separated_tables(text, format)


def _data_frame(text: str, format: str | None) -> ListTable | None:
    """Returns a table from pandas or R without its row numbers, or None if the text is none.

    Their column has no name. R's `write.table` leaves out even the empty cell above it.
    """
    start = _DATA_FRAME_START.match(text)
    if not start:
        return None
    header, *rows = rows_of(text, re.escape(start["separator"]))
    if not rows or header.numbers.keys() - _numbered_columns(header):
        return None
    numbers = [row.numbers.get(0, -1.0) for row in rows]
    if not all(number >= 0 and float(number).is_integer() for number in numbers):
        return None
    # pandas gives such a name to the row numbers of a table that it has read back.
    unnamed = {column for column, name in header.cells.items() if _UNNAMED.fullmatch(name)}
    names = {column: name for column, name in header.cells.items() if column not in unnamed}
    if 0 in names:
        is_one_short = {max(row.cells) for row in rows} == {max(names) + 1}
        are_quoted = all(row.text.startswith('"') for row in rows)
        are_counted = len(rows) > 1 and numbers == list(range(1, len(rows) + 1))
        if not (is_one_short and (are_quoted or are_counted)):
            return None
        names = {column + 1: name for column, name in names.items()}
    is_from_r = header.text.startswith('"')
    rows = [_without_columns(row, {0, *unnamed}, is_from_r) for row in rows]
    has_texts = any(row.cells.keys() - row.numbers.keys() for row in rows)
    names_entries = any(heading(name) in _ENTRY_HEADINGS for name in names.values())
    if not (has_texts or names_entries) or (format in MEANINGS and len(names) == 1):
        return None  # the first column holds the entries or their numbers
    return ListTable(titles=[], header=names, rows=[row for row in rows if row.cells])


def _numbered_columns(header: Row) -> set[int]:
    """Returns the columns that pandas has named by their places, for want of other names."""
    return {column for column, number in header.numbers.items() if number == column - 1}


def _without_columns(row: Row, columns: set[int], is_from_r: bool) -> Row:
    """Empties these columns, and the cells in which R has written NA for a missing value."""
    cells = {column: cell for column, cell in row.cells.items() if column not in columns}
    if is_from_r:
        cells = {column: cell for column, cell in cells.items() if cell != "NA"}
    numbers = {column: number for column, number in row.numbers.items() if column in cells}
    return row._replace(cells=cells, numbers=numbers)


def _weakly_separated_tables(text: str, format: str | None) -> list[ListTable]:
    """Looks for a table whose cells are parted only by a space, a colon or an equals sign.

    That needs more evidence, since "Catch 22" and "9:30" are phrases.
    """
    stripped = "\n".join(line.strip() for line in text.split("\n"))
    rows = rows_of(stripped, _WEAK_SEPARATOR)
    table = _table_in(rows, expects_numbers=True, is_sheet=False) or _bare_table(rows)
    if format in MEANINGS:
        return [table]
    pairs = [row for row in table.rows if row.is_pair]
    is_regular = pairs == table.rows or all(re.search("[:=]", row.text) for row in pairs)
    if pairs and is_regular and (table.header or _has_negative(pairs)):
        return [table]
    return []


def _bare_table(rows: list[Row]) -> ListTable:
    return ListTable(titles=[], header={}, rows=rows)


def _markdown_tables(text: str) -> list[ListTable]:
    """A run of lines with bars begins a table if its second line is a row of dashes."""
    tables: list[ListTable] = []
    outside: list[Row] = []
    lines = paced(enumerate(map(str.strip, text.split("\n")), 1), 1024)
    for has_bars, run in groupby(lines, lambda line: "|" in line[1]):
        rows = [_markdown_row(f"line {number}", line) for number, line in run]
        if has_bars and len(rows) > 1 and _DASHES.fullmatch(rows[1].text):
            del rows[1]
            header = {}
            if not rows[0].is_pair:
                header = rows.pop(0).cells
            tables.append(ListTable(titles=outside, header=header, rows=[]))
        if tables and has_bars:
            tables[-1].rows.extend(_without_dash_rows(rows))
        else:
            outside.extend(_without_dash_rows(rows))
    if not tables:
        return []
    for row in outside:
        if re.match(rf"\||{BULLET}", row.text):
            fix = "Move it into the table, or put # before it"
            raise RequestError(f"{row.place}: {quote(row.text)} is outside the table. {fix}.")
    return tables


def _markdown_row(place: str, line: str) -> Row:
    cells = re.split(BAR, line.removeprefix("|"))
    return row_of(place, line, (cell.replace(r"\|", "|") for cell in cells))


def _table_in(rows: list[Row], *, expects_numbers: bool, is_sheet: bool) -> ListTable | None:
    """Returns the rows as a table, or None if they have neither a header nor numbers.

    A header is above the first row with a number, and the rows above a header are titles.
    """
    for index, row in enumerate(rows[: _MOST_TITLES + 1]):
        if row.is_pair:
            break
        titles = rows[:index]
        below = rows[index + 1 :]
        # Any names will do for the first row of several cells, if entries with numbers follow it.
        is_first = all(len(title.cells) == 1 or ", " in title.text for title in titles)
        takes_any_names = is_first and _has_numbers(below, expects_numbers)
        if _is_header(row, below, is_sheet, takes_any_names):
            return ListTable(titles=titles, header=row.cells, rows=below)
    if _begins_with_title(rows):
        below = rows[1:]
        if all(row.is_pair for row in below) and _has_numbers(below, expects_numbers):
            return ListTable(titles=rows[:1], header={}, rows=below)
    return _bare_table(rows) if _has_numbers(rows, expects_numbers) else None


def _begins_with_title(rows: list[Row]) -> bool:
    """Whether the first line is one cell of several words, with a blank line after it."""
    if len(rows) < 2:
        return False
    is_apart = rows[0].place == "line 1" and rows[1].place != "line 2"
    return is_apart and len(rows[0].cells) == 1 and " " in rows[0].text


def _is_header(row: Row, below: list[Row], is_sheet: bool, takes_any_names: bool) -> bool:
    """Whether a row names the columns below it.

    It needs a known name such as `text`, unless `takes_any_names`, and a sign that it is no entry.
    """
    kinds = {name.lower(): heading(name) for name in row.cells.values()}
    entry_names = [name for name in row.cells.values() if kinds[name.lower()] in _ENTRY_HEADINGS]
    names_entries = bool(entry_names)
    known_count = sum(kind != "" for kind in kinds.values())
    is_spaced = bool(_SPACED_SEPARATOR.search(row.text))
    is_prose = bool(_PROSE.search(row.text))

    if len(kinds) == 1:  # one name heads a table only beside an index, which pandas does not name
        has_pairs_below = bool(below) and all(other.is_pair for other in below)
        is_known = names_entries or any(kind in MEANINGS for kind in kinds.values())
        return is_known and 0 not in row.cells and has_pairs_below
    if below and len(below[0].cells) == 1 and is_spaced:  # a phrase, as "Terms, Conditions" is
        return False
    if names_entries and known_count == len(row.cells):
        return True
    if _has_name_above_number(row, below):
        if not is_prose:
            return takes_any_names or names_entries
        # The rows must then be spaced alike, as "word, logit" is above "a, -3".
        return takes_any_names and names_entries and bool(_SPACED_SEPARATOR.search(below[0].text))
    if is_prose or not names_entries:
        return False
    if 0 not in row.cells and all(other.numbers.get(0, -1) >= 0 for other in below):
        return True  # the first column has row numbers, and no name
    if not below:
        return False
    if below[0].is_pair:  # its number would have had a name above it
        return False
    if known_count > 1:
        return True
    is_grid = not is_spaced or all(len(other.cells) > 1 for other in below)
    is_in_place = is_sheet or entry_names[0] == row.cells.get(0)
    return is_grid and is_in_place and bool(re.search("[A-Z]|word|phrase", entry_names[0]))


def _has_name_above_number(row: Row, below: list[Row]) -> bool:
    """Whether a cell of the row could be a name, and the next cell in its column is a number."""
    for column, name in row.cells.items():
        if _NAME.fullmatch(name):
            next_filled = next((other for other in below if column in other.cells), None)
            if next_filled and column in next_filled.numbers:
                return True
    return False


def _has_numbers(rows: list[Row], expects_numbers: bool) -> bool:
    """Whether rows hold entries with numbers, rather than phrases such as "July 4, 1776"."""
    pairs = [row for row in rows if row.is_pair]
    if expects_numbers or _has_negative(pairs):
        return bool(pairs)
    if pairs != rows or all(NUMBER_IN_PHRASE.search(row.text) for row in rows):
        return False
    return len(rows) > 1 or len(rows[0].cells) == 2


def _has_negative(rows: list[Row]) -> bool:
    return any(number < 0 for row in rows for number in row.numbers.values())


def _without_dash_rows(rows: list[Row]) -> list[Row]:
    """Drops rows of dashes. Those in a single cell are an entry: people do ban "--"."""
    return [
        row
        for row in rows
        if len(row.cells) == 1 or (row.cells and not _DASHES.fullmatch(row.text))
    ]
