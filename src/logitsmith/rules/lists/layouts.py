"""Whether a text is a table, and if so, which rows and columns hold its entries."""

import csv
import io
import re

from logitsmith.errors import RequestError, quote
from logitsmith.pacing import paced
from logitsmith.rules.lists.cells import (
    Row,
    Table,
    heading_of,
    is_negative,
    is_number,
    is_title,
    number_in,
)
from logitsmith.rules.lists.collector import ambiguous
from logitsmith.rules.lists.numbers import MEANINGS

_NUMBER = r"(?P<number>[-+−]?[0-9.,]{0,19}[0-9])"
_SPACED = (
    re.compile(rf"(?P<text>.*?\S)(?:\s*+[:=]\s*+|\s++){_NUMBER},?"),
    re.compile(rf"{_NUMBER}\s++(?P<text>\S.*)"),
)
_NAME = re.compile(r"(?i)(?!nan$|inf|none$|null$|ban)[^\W\d][^\d/]+")  # unlike a spoilt number
_MARKDOWN_RULE = re.compile(r"[-:]{3,}")
_TITLE_ROWS = 5


def find_table(text: str, *, is_sure: bool, is_csv: bool) -> Table | None:
    """None if the text is better read as a plain list."""
    for separator in "\t;|,":
        if separator in text:
            rows = _rows(text, separator)
            table = _markdown(rows) if separator == "|" else None
            rows = [row for row in rows if not _is_rule(row)]
            table = table or _table(rows, is_sure=is_sure or separator == "\t")
            if table := table or (_sheet(rows) if is_csv or separator == "\t" else None):
                return table
    return _spaced_table(text, is_sure)


def _rows(text: str, separator: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    rows, line = [], 1
    for cells in paced(reader, 1024):
        rows.append(Row(line, [cell.strip() for cell in cells]))
        line = reader.line_num + 1
    return [row for row in rows if row.filled]


def _is_rule(row: Row) -> bool:
    return bool(_MARKDOWN_RULE.fullmatch("".join(row.cells)))


def _markdown(rows: list[Row]) -> Table | None:
    """Its rule says where the header is, whatever that calls its columns."""
    at = next((at for at, row in enumerate(rows[: _TITLE_ROWS + 1]) if _is_rule(row)), 0)
    if not at or len(rows[at].cells) < 2:
        return None
    headers = {row.line - 1 for row in rows if _is_rule(row)}  # of further tables too
    above, below = rows[:at], [r for r in rows[at:] if not _is_rule(r) and r.line not in headers]
    texts = (c for c, name in enumerate(above[-1].cells) if name and not _is_numeric(below, c))
    if (first := next(texts, None)) is None:
        return _headed(above, below)
    first = next((c for c, name in enumerate(above[-1].cells) if is_title(name)), first)
    return _headed(above, below) or Table(above, below, first, _numbers(above[-1], below, first))


def _sheet(rows: list[Row]) -> Table | None:
    """A spreadsheet with other texts beside its phrases: a category before them, or some notes."""
    names = rows[0].cells if rows else []
    columns = [column for column, name in enumerate(names) if is_title(name)]
    if len(columns) != 1 or len(names) < 2 or not all(names):
        return None
    fits = all(len(row.cells) <= len(names) and row.cell(columns[0]) for row in rows)
    return Table(rows[:1], rows[1:], columns[0], None) if fits and len(rows) > 2 else None


def _spaced_table(text: str, is_sure: bool) -> Table | None:
    """Lines such as "delve -5", "delve: -5" or "12 delve"."""
    lines = {n: line.strip() for n, line in enumerate(text.split("\n"), 1) if line.strip()}
    rows = _spaced_rows(lines)
    numbered = [row for row in rows if is_number(row.cell(1))]
    is_headed = len(numbered) == len(rows) - 1 > 0 and heading_of(rows[0].cell(1))
    if is_sure or is_headed:
        return _table(rows, is_sure=True)
    if any(is_negative(row.cell(1)) for row in numbered):
        positive = (row for row in numbered if (number_in(row.cell(1)) or 0) > 0)
        unmarked = [row for row in positive if not re.search("[:=+]", lines[row.line])]
        if unmarked and len(numbered) < len(rows):  # Catch 22
            raise _part_or_bias(unmarked[0], 1)
        return _table(rows, is_sure=False)
    if len(numbered) > max(1, len(rows) // 2) and not _counts_up([row.cell(1) for row in rows]):
        cause = f"{quote(lines[numbered[0].line])} could be a phrase, or a phrase and a number"
        raise ambiguous(numbered[0].place, cause, "lines", *MEANINGS)
    return None


def _spaced_rows(lines: dict[int, str]) -> list[Row]:
    """Each has its phrase first, at whichever end most lines have their number."""

    def split(shape: re.Pattern[str]) -> list[Row]:
        found = ((n, shape.fullmatch(line)) for n, line in paced(lines.items(), 1024))
        return [Row(n, [f["text"], f["number"]] if f else [lines[n]]) for n, f in found]

    rows = max(map(split, _SPACED), key=lambda rows: sum(len(row.cells) for row in rows))
    names = lines[rows[0].line].split() if rows else []
    if len(names) == 2 and all(map(heading_of, names)):
        rows[0] = Row(rows[0].line, sorted(names, key=lambda name: heading_of(name) != "phrases"))
    return rows


def _table(rows: list[Row], *, is_sure: bool) -> Table | None:
    for at, row in enumerate(rows[:_TITLE_ROWS]):
        if table := _headed(rows[: at + 1], rows[at + 1 :]):
            return table
        if len(row.filled) > 1 and any(map(is_number, row.filled)):
            break
    columns = [(row, *found) for row in paced(rows, 1024) if (found := _columns(row))]
    if not columns:
        return None
    first, phrases, numbers = columns[0]
    above = _rows_above(rows, rows.index(first), numbers, len(columns))
    table = Table(rows[:above], rows[above:], phrases, numbers)
    cells = [row.cell(numbers) for row in table.rows]
    is_unnamed = table.heading(phrases) and not table.name(numbers) and not is_sure
    if numbers < phrases and (_counts_up(cells) or (is_unnamed and _is_index(cells))):
        return table._replace(numbers=None)
    return table if is_sure or _is_convincing(table) else None


def _rows_above(rows: list[Row], start: int, numbers: int, with_numbers: int) -> int:
    """How many are titles or a header, where no heading is known. `start` has the first number."""
    headers = [at for at, row in enumerate(rows[:start]) if _NAME.fullmatch(row.cell(numbers))]
    if headers and with_numbers > len(headers) and start <= _TITLE_ROWS:
        return headers[-1] + 1
    if rows[0].cells == ["0", "1"] and len(rows) > 1:  # pandas' names for columns that have none
        return 1
    if not start or len(rows[0].filled) > 1:
        return 0
    is_set_apart = start == 1 and rows[1].line > rows[0].line + 1
    return int(is_set_apart or is_title(rows[0].filled[0]))


def _counts_up(cells: list[str]) -> bool:
    """Whether they only number the rows."""
    numbers = list(map(number_in, cells))
    return any(numbers == list(range(first, first + len(numbers))) for first in (0, 1))


def _is_index(cells: list[str]) -> bool:
    """As pandas writes one, after some rows were filtered out."""
    return all(map(str.isdecimal, cells)) and len(set(cells)) == len(cells)


def _headed(above: list[Row], rows: list[Row]) -> Table | None:
    header = above[-1]
    kinds = [heading_of(cell) for cell in header.cells]
    kind = next((kind for kind in ("token ids", "phrases", "ids") if kind in kinds), None)
    if len(header.filled) < 2 or kind is None or any(map(is_number, header.cells)):
        return None
    phrases = kinds.index(kind)
    if kind == "ids" and not all(is_number(cell) for row in rows for cell in row.filled):
        raise RequestError(f'{header.place}: head the phrases "phrase", or give only ids.')
    numbers = _numbers(header, rows, phrases)
    # Among entries between commas, one may happen to be "text".
    is_first = all(_is_numeric(rows, c) for c in range(phrases) if header.cells[c])
    is_regular = rows and all(len(row.cells) == len(kinds) for row in rows)
    is_header = numbers is not None or (is_first and is_regular)
    return Table(above, rows, phrases, numbers) if is_header else None


def _numbers(header: Row, rows: list[Row], phrases: int) -> int | None:
    """The column that says most about what to do with each phrase."""
    kinds = {
        column: heading_of(name)
        for column, name in enumerate(header.cells)
        if column != phrases and (not rows or any(is_number(row.cell(column)) for row in rows))
    }
    effects = [c for c, kind in kinds.items() if kind in ("biases", "penalties", "multipliers")]
    if len(effects) > 1:
        names = " and ".join(quote(header.cell(column)) for column in effects[:2])
        raise RequestError(f"{header.place}: {names} both give an effect. Keep one of them.")
    vaguer = [c for wanted in ("counts", "factors") for c, kind in kinds.items() if kind == wanted]
    unnamed = [column for column in kinds if column > phrases and rows]
    spoilt = [c for c, name in enumerate(header.cells) if heading_of(name) in MEANINGS]
    return next(iter(effects + vaguer + spoilt + unnamed), None)


def _is_numeric(rows: list[Row], column: int) -> bool:
    return all(is_number(row.cell(column)) for row in rows)


def _columns(row: Row) -> tuple[int, int] | None:
    """Those of the phrase and its number, if the row has both."""
    filled = [column for column, cell in enumerate(row.cells) if cell]
    if len(filled) < 2:
        return None
    first, second = filled[:2]
    if is_number(row.cells[second]):
        return first, second
    if is_number(row.cells[first]) and len(filled) == 2 and not row.cells[second].isdecimal():
        return second, first
    return (first, second) if is_negative(row.cells[filled[-1]]) else None


def _is_convincing(table: Table) -> bool:
    """A plain list may hold "July 4, 1776"."""
    numbers = [number_in(row.cell(table.numbers)) for row in table.rows]
    if any(is_negative(cell) for row in table.rows for cell in row.cells):
        return True
    if table.phrases < (table.numbers or 0) and all(len(row.cells) > 1 for row in table.rows):
        return len(table.rows) > 1 or len(table.rows[0].filled) == 2
    if None not in numbers and len(table.rows) > 1:
        return True
    for row, number in zip(table.rows, numbers, strict=True):
        if number is not None and number <= 100 and len(row.filled) == 2:
            raise _part_or_bias(row, table.numbers)
    return False


def _part_or_bias(row: Row, column: int | None) -> RequestError:
    cause = f"{row.cell(column)} could be part of the phrase or its bias"
    return ambiguous(row.place, cause, "lines", "biases")
