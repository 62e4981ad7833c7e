"""Reads a table: a column of phrases or ids, and perhaps one of numbers or preferred words."""

import re
from collections import defaultdict

from logitsmith.errors import RequestError, quote
from logitsmith.pacing import paced
from logitsmith.rules.lists.collector import Collector, ambiguous
from logitsmith.rules.lists.layouts import ListTable, heading
from logitsmith.rules.lists.numbers import MEANINGS, check_boosts, meaning_of
from logitsmith.rules.lists.syntax import BLANK, ListEntry, Row, as_id, number_in, unquoted

# The kinds of column that may hold the entries, and their values. The first that a table has wins.
_FOR_ENTRIES = ("avoided", "token ids", "phrases", "texts", "ids", "numbers")
_FOR_VALUES = ("biases", "multipliers", "replacements", "counts", "factors", "values", "numbers")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:[.,' \u00a0\u202f]\d{3})+")
_YES_OR_NO = re.compile("(?i)yes|no|true|false|[xyn]")
_USE_QUOTES = "Put an entry or a value that has a separator in quotes"
_NO_COLUMN = -1


def read_table(collector: Collector, table: ListTable, format: str | None) -> str:
    """Adds a table's entries, and returns the name of the format that it found."""
    kinds = _column_kinds(table, format)
    entry_column, value_column = _choose_columns(table.header, kinds, format)
    entries_name = unquoted(table.header.get(entry_column, ""))
    values_name = unquoted(table.header.get(value_column, ""))
    unread = [column for column in kinds if column not in (entry_column, value_column)]
    _warn_of_skipped(collector, table, unread)

    stated = _stated_meaning(format, values_name)
    last_column = max(entry_column, value_column, *table.header)
    entries = [
        _entry(row, entry_column, value_column, last_column, stated)
        for row in paced(table.rows, 1024)
    ]
    if stated or value_column != _NO_COLUMN:
        found = meaning_of(collector, entries, stated, usual="biases")
    else:
        found = "lines"
    if found == "replacements":
        return collector.add(found, entries)
    if found == "biases" and not format:
        check_boosts(collector, entries, values_name, is_known=bool(stated))
    if kinds.get(entry_column) in ("ids", "token ids"):
        ids = (entry._replace(text=as_id(entry.text)) for entry in entries)
        return collector.add(found, ids, "ids")
    is_name_vague = not heading(entries_name) or "token" in entries_name.lower()
    if is_name_vague and entries and all(entry.text.isdecimal() for entry in entries):
        cause = f"{quote(entries[0].text)} could be a token id or a text"
        raise RequestError(f'{entries[0].place}: {cause}. Head the column "id" or "phrase".')
    return collector.add(found, entries)


def _warn_of_skipped(collector: Collector, table: ListTable, unread_columns: list[int]) -> None:
    """Warns of all that gives no entry, though it may have been meant to."""
    titles = [title.text for title in table.titles]
    collector.warn("Skipped as no part of the table: {}.", *titles)
    if not all(map(heading, table.header.values())):
        collector.warn("Skipped as the header: {}.", *map(unquoted, table.header.values()))
    names = [table.header.get(column, f"column {column + 1}") for column in unread_columns]
    collector.warn("These columns were not read: {}.", *map(unquoted, names))
    places = [row.place for row in table.rows if "\n" in row.text]
    collector.warn("A quoted cell takes in the lines below it, at {}. Check its quotes.", *places)


def _stated_meaning(format: str | None, values_name: str) -> str | None:
    """Returns what the format, or else the name of their column, says that the values mean."""
    by_header = heading(values_name)
    if by_header == "factors":
        by_header = "multipliers"
    if format in MEANINGS and by_header in MEANINGS and by_header != format:
        raise RequestError(f"its header says {by_header}, not {format}.")
    for meaning in (format, by_header):
        if meaning in (*MEANINGS, "replacements"):
            return meaning
    return None


def _column_kinds(table: ListTable, format: str | None) -> dict[int, str]:
    """Returns what each column holds, by its name or else by its cells. An index is left out."""
    cells: dict[int, list[str | float]] = defaultdict(list)
    for row in table.rows:
        for column, cell in row.cells.items():
            cells[column].append(row.numbers.get(column, cell))
    numeric = {column for column in cells if _are_mostly_numbers(cells[column])}
    columns = sorted({*cells, *table.header})
    has_numbers_before_texts = 0 in numeric and 1 in cells and 1 not in numeric
    if has_numbers_before_texts and _is_index(cells[0], table.header, format):
        columns.remove(0)
    kinds = {}
    for column in columns:
        kind = heading(table.header.get(column, ""))
        if column in numeric and kind in ("", "notes"):
            kind = "numbers"
        elif column not in numeric and kind == "":
            kind = "texts" if column in cells else "notes"
        elif column not in numeric and kind in ("factors", "values"):
            kind = "notes"
        elif kind in ("avoided", "replacements") and _are_marks(cells[column]):
            kind = "marks"
        kinds[column] = kind
    return kinds


def _are_mostly_numbers(cells: list[str | float]) -> bool:
    text_count = sum(isinstance(cell, str) for cell in cells)
    return 2 * text_count <= len(cells)


def _are_marks(cells: list[str | float]) -> bool:
    """Whether a column only says yes or no to each row."""
    return all(_YES_OR_NO.fullmatch(str(cell)) for cell in cells)


def _is_index(cells: list[str | float], header: dict[int, str], format: str | None) -> bool:
    """Whether a first column only numbers the rows. Under a header, some may be left out."""
    if heading(header.get(0, "")) in ("avoided", "phrases"):
        return False
    is_named_index = header.get(0, "").lower() in ("#", "id")
    is_from_pandas = bool(header) and 0 not in header and not format  # it gives its index no name
    if is_named_index or is_from_pandas:
        return all(isinstance(cell, float) and cell >= 0 and cell.is_integer() for cell in cells)
    from_zero = list(range(len(cells)))
    from_one = list(range(1, len(cells) + 1))
    return len(cells) > 1 and cells in (from_zero, from_one)


def _choose_columns(
    header: dict[int, str], kinds: dict[int, str], format: str | None
) -> tuple[int, int]:
    """Returns the column of the entries, and that of their values or `_NO_COLUMN`."""
    if format == "replacements" and not header:
        return 0, 1
    columns = list(kinds)
    if not header:
        columns = columns[:2]

    def having(*wanted: str) -> list[int]:
        """Returns the columns of these kinds, in the order of the kinds."""
        return [column for kind in wanted for column in columns if kinds[column] == kind]

    if having("avoided"):
        rivals = having("avoided", "token ids", "phrases")
        _check_only_one(rivals, header, "could each hold the entries")
    _check_only_one(having("biases", "multipliers"), header, "both give an effect")
    entry_column = _first(having(*_FOR_ENTRIES) or columns, default=0)
    if heading(header.get(entry_column, "")) == "replacements":
        raise RequestError('no column is named as the one to ban. Head it "avoid".')
    if format == "replacements":
        return entry_column, _first(having("replacements"), default=entry_column + 1)

    # The values are sought to the right of the entries first.
    to_the_right = [column for column in columns if column > entry_column]
    to_the_left = [column for column in columns if column < entry_column]
    columns = to_the_right + to_the_left
    if not header and "numbers" in kinds.values():  # if this column is text, reading it will say so
        return entry_column, _first(columns, default=_NO_COLUMN)
    with_values = having(*_FOR_VALUES)
    if format or having("factors") or kinds.get(entry_column) in ("ids", "token ids"):
        with_values = [column for column in with_values if kinds[column] != "replacements"]
    return entry_column, _first(with_values, default=_NO_COLUMN)


def _first(columns: list[int], default: int) -> int:
    return columns[0] if columns else default


def _check_only_one(rivals: list[int], header: dict[int, str], role: str) -> None:
    """Refuses a table in which several columns have the same role."""
    if len(rivals) > 1:
        both = " and ".join(quote(header[column]) for column in rivals[:2])
        raise RequestError(f'{both} {role}. Head one of them "notes".')


def _entry(
    row: Row, entry_column: int, value_column: int, last_column: int, meaning: str | None
) -> ListEntry:
    """Reads one row, or refuses it. `meaning` is what the values are said to be, if anything."""
    text = row.cells.get(entry_column, "")
    cell = unquoted(row.cells.get(value_column, ""))
    value = cell if meaning == "replacements" else number_in(cell)
    # A cell beyond the header may be a note, but not the rest of an entry or of its value.
    beyond = [more for column, more in row.cells.items() if column > last_column]
    is_cut = any(re.match(r"[-+−–]?\d", more) or f"{text}, {more}" in row.text for more in beyond)
    if not text:
        fault = f"{quote(row.text)} has no entry in column {entry_column + 1}"
    elif "\n" in text + cell or (text[0] == '"' and text.count('"') % 2):
        fault = "a quote opens and its cell or line ends first. Close it"
    elif text[-1] in ",;" and f"{text}\t" in row.text:
        fault = f"the last mark of {quote(text)} could be a separator. {_USE_QUOTES}"
    elif is_cut or (beyond and meaning == "replacements"):
        fault = f"{quote(row.text)} has more cells than an entry and its value. {_USE_QUOTES}"
    elif _THOUSANDS.fullmatch(cell) and meaning is None:
        raise ambiguous(row.place, f"{cell} could be a count or have decimals", *MEANINGS)
    elif cell and value is None and not (meaning == "counts" and _THOUSANDS.fullmatch(cell)):
        fault = f"{quote(cell)} is not a number. Write it like -5 or 0.5. {_USE_QUOTES}"
    else:
        return ListEntry(row.place, unquoted(text), value if cell else BLANK)
    raise RequestError(f"{row.place}: {fault}.")
