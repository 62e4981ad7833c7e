"""Spreadsheets: a column of phrases, and perhaps one of numbers."""

import csv
import io
import math
import re
import unicodedata
from typing import NamedTuple

from logitsmith.errors import RequestError, quote
from logitsmith.rules.lists import frontends, lines
from logitsmith.rules.lists.collector import Collector, ambiguous
from logitsmith.rules.lists.numbers import MEANINGS, Pair, add_pairs, guess_meaning

_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9]\d*)(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?|-inf")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:[.,' \u00a0\u202f]\d{3})+")
_SPACED = re.compile(r"(.*?\S)(?:\s*+[:=]\s*+|\s++)([-+−]?[0-9.,]{1,20})")
_NAME = re.compile(r"(?i)(?!nan$|inf|none$|null$|ban)[^\W\d][^\d/]+")  # unlike a spoilt number
_HEADINGS = {
    "ids": r"(?:token )?ids?",
    "biases": r"(?:logit )?bias(?:es)?(?: value)?",
    "multipliers": r"(?:prob(?:ability)? )?(?:multiplier|factor|scale|adjustment)s?",
    "counts": r"(?:count|frequency|freq|occurrence)s?",
}
_TITLE_ROWS = 5


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def place(self) -> str:
        return f"line {self.line}"

    def cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


class Table(NamedTuple):
    above: list[Row]  # titles, then the header
    rows: list[Row]
    phrases: int  # a column
    numbers: int | None

    def heading(self, column: int | None) -> str | None:
        """What the header says that a column holds."""
        return _heading(self.above[-1].cell(column)) if self.above else None


def find_table(text: str, *, is_sure: bool) -> Table | None:
    """None if the text is better read as a plain list."""
    for separator in "\t;|,":
        if separator in text and (table := _table(_rows(text, separator), separator, is_sure)):
            return table
    return _spaced_table(text, is_sure)


def _spaced_table(text: str, is_sure: bool) -> Table | None:
    """Lines such as "delve -5" or "delve: -5"."""
    rows = [(n, line.strip()) for n, line in enumerate(text.split("\n"), 1) if line.strip()]
    spaced = [
        Row(n, [*f.groups()] if (f := _SPACED.fullmatch(line)) else [line]) for n, line in rows
    ]
    numbers = [_number(row.cell(1)) for row in spaced]
    if is_sure or any(number is not None and number < 0 for number in numbers):
        for (_, line), row, number in zip(rows, spaced, numbers, strict=True):
            if (
                not is_sure
                and None in numbers
                and (number or 0) > 0
                and not re.search("[:=+]", line)
            ):
                cause = f"{number:g} could be part of the phrase or its bias"
                raise ambiguous(row.place, cause, "lines", "biases")
        return _table(spaced, " ", is_sure)
    if len(spaced) > 1 and None not in numbers:
        cause = f"{quote(rows[0][1])} could be a phrase, or a phrase and a number"
        raise ambiguous(spaced[0].place, cause, "lines", *MEANINGS)
    return None


def read_table(collector: Collector, table: Table, format: str | None) -> str:
    for row in table.above[:-1] if table.heading(table.phrases) else table.above:
        collector.skip(row.place, " ".join(row.filled), "a title or header")
    meaning = format if format in MEANINGS else table.heading(table.numbers)
    rows, headed = table.rows, table.heading(table.numbers)
    if headed in MEANINGS and headed != meaning:
        raise RequestError(f"{table.above[-1].place}: its header says {headed}, not {meaning}.")
    if len(rows) > 2 and _is_total(table):
        collector.skip(rows[-1].place, " ".join(rows[-1].filled), "the sum of the rows above")
        rows = rows[:-1]
    pairs = [_pair(table, row, meaning) for row in rows]
    if (
        pairs
        and all(str(pair.entry).isdecimal() for pair in pairs)
        and not table.heading(table.phrases)
    ):
        raise RequestError(
            f"{pairs[0].place}: {quote(pairs[0].entry)} could be a token id or a text. Head the "
            'column "id" or "phrase".'
        )
    if meaning not in MEANINGS:
        meaning = guess_meaning(collector, pairs, usual="biases")
    add_pairs(collector, pairs, meaning)
    return meaning


def _rows(text: str, separator: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    rows, line = [], 1
    for cells in reader:
        rows.append(Row(line, [cell.strip() for cell in cells]))
        line = reader.line_num + 1
    # The rule under a Markdown table's header is no entry.
    return [row for row in rows if not re.fullmatch(r"|[-:]{3,}", "".join(row.cells))]


def _table(rows: list[Row], separator: str, is_sure: bool) -> Table | None:
    for at, row in enumerate(rows[:_TITLE_ROWS]):
        if table := _headed(rows[: at + 1], rows[at + 1 :]):
            return table
        if len(row.filled) > 1 and any(_number(cell) is not None for cell in row.filled):
            break
    columns = [(row, *found) for row in rows if (found := _columns(row))]
    if not columns:
        return None
    first, phrases, numbers = columns[0]
    start = rows.index(first)
    named = (at for at, row in enumerate(rows[:start]) if _NAME.fullmatch(row.cell(numbers)))
    headers = list(named)
    if headers and len(columns) > len(headers) and start <= _TITLE_ROWS:
        above = headers[-1] + 1
    else:
        is_set_apart = start == 1 and rows[1].line > rows[0].line + 1
        above = int(
            start > 0
            and len(rows[0].filled) == 1
            and (is_set_apart or lines.is_title(rows[0].filled[0]))
        )
    table = Table(rows[:above], rows[above:], phrases, numbers)
    first_cells = [row.cell(numbers) for row in table.rows]
    if numbers < phrases and first_cells == [str(n + 1) for n in range(len(first_cells))]:
        return table._replace(numbers=None)  # the rows are only numbered
    return table if is_sure or separator == "\t" or _is_convincing(table) else None


def _headed(above: list[Row], rows: list[Row]) -> Table | None:
    kinds = [_heading(cell) for cell in above[-1].cells]
    if len(above[-1].filled) < 2 or not (kinds.count("phrases") or "ids" in kinds):
        return None
    phrases = kinds.index("phrases" if "phrases" in kinds else "ids")
    if "phrases" not in kinds and any(_number(c) is None for row in rows for c in row.filled):
        raise RequestError(f'{above[-1].place}: head the phrases "phrase", or give only ids.')
    named = (column for column, kind in enumerate(kinds) if kind in MEANINGS)
    later = range(phrases + 1, len(kinds))
    numeric = (c for c in later if any(_number(row.cell(c)) is not None for row in rows))
    numbers = next(named, next(numeric, None))
    is_header = numbers is not None or all(len(row.cells) == len(kinds) for row in rows)
    return Table(above, rows, phrases, numbers) if is_header else None


def _columns(row: Row) -> tuple[int, int] | None:
    """Those of the phrase and its number, if the row has both."""
    filled = [column for column, cell in enumerate(row.cells) if cell]
    if len(filled) < 2:
        return None
    first, second = filled[:2]
    if _number(row.cells[second]) is not None:
        return first, second
    if _number(row.cells[first]) is not None and len(filled) == 2:
        return second, first
    return (first, second) if _number(row.cells[filled[-1]], negative=True) is not None else None


def _is_convincing(table: Table) -> bool:
    """A plain list may hold "July 4, 1776"."""
    numbers = [_number(row.cell(table.numbers)) for row in table.rows]
    if any(_number(cell, negative=True) is not None for row in table.rows for cell in row.cells):
        return True
    if table.phrases < (table.numbers or 0) and all(len(row.cells) > 1 for row in table.rows):
        return len(table.rows) > 1 or len(table.rows[0].filled) == 2
    if None not in numbers and len(table.rows) > 1:
        return True
    for row, number in zip(table.rows, numbers, strict=True):
        if number is not None and number <= 100 and len(row.filled) == 2:
            cause = f"{number:g} could be part of the phrase or its bias"
            raise ambiguous(row.place, cause, "lines", "biases")
    return False


def _is_total(table: Table) -> bool:
    *numbers, last = (_number(row.cell(table.numbers)) or 0 for row in table.rows)
    is_named = table.rows[-1].cell(table.phrases).lower() in ("total", "sum")
    return is_named and math.isclose(sum(numbers), last)


def _pair(table: Table, row: Row, meaning: str | None) -> Pair:
    phrase, cell = row.cell(table.phrases), row.cell(table.numbers)
    last = max(
        table.phrases, table.numbers or 0, len(table.above[-1].cells) - 1 if table.above else 0
    )
    if "\n" in phrase:
        raise RequestError(f"{row.place}: a quote opens here and is not closed on this line.")
    if any(_number(extra) is not None or extra.isdecimal() for extra in row.cells[last + 1 :]):
        raise RequestError(
            f"{row.place} has more cells than a phrase and its number: {quote(row.cells)}. Put "
            "a phrase or a number that has a comma in quotes, or add a header."
        )
    number = _number(cell)
    if _THOUSANDS.fullmatch(cell) and meaning not in MEANINGS:
        raise ambiguous(row.place, f"{cell} could be a count or have decimals", *MEANINGS)
    if cell and number is None and not (meaning == "counts" and _THOUSANDS.fullmatch(cell)):
        raise RequestError(
            f"{row.place}: {quote(cell)} is not a number. Correct it, or put a phrase that has "
            "a comma in quotes."
        )
    if cell and not phrase:
        raise RequestError(f"{row.place}: {cell} has no phrase. Add one, or remove the row.")
    is_id = table.heading(table.phrases) == "ids"
    return Pair(row.place, frontends.as_id(phrase) if is_id else phrase, number)


def _number(cell: str, *, negative: bool = False) -> float | None:
    text = re.sub("^[−–]", "-", unicodedata.normalize("NFKC", cell))
    if not _NUMBER.fullmatch(text) or (negative and not text.startswith("-")):
        return None
    return float(text.replace(",", "."))


def _heading(cell: str) -> str | None:
    name = " ".join(re.findall(r"[^\W_]+", re.sub(r"\(.*\)", "", cell[:80]).lower()))
    kinds = (kind for kind, pattern in _HEADINGS.items() if re.fullmatch(pattern, name))
    return next(kinds, "phrases" if lines.is_title(name) else None)
