"""Reads a table: a column of phrases or ids, and perhaps one of numbers or preferred words."""

import re
from collections import defaultdict

from logitsmith.errors import RequestError, quote
from logitsmith.pacing import paced
from logitsmith.rules.lists.collector import Collector, ambiguous
from logitsmith.rules.lists.layouts import Table, heading
from logitsmith.rules.lists.numbers import MEANINGS, check_boosts, meaning_of
from logitsmith.rules.lists.syntax import BLANK, Entry, Row, as_id, number_in, unquoted

# The kinds of column that may hold the entries, and their values. The first that a table has wins.
_FOR_ENTRIES = ("avoided", "token ids", "phrases", "texts", "ids", "numbers")
_FOR_VALUES = ("biases", "multipliers", "replacements", "counts", "factors", "values", "numbers")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:[.,' \u00a0\u202f]\d{3})+")
_MARK = re.compile("(?i)yes|no|true|false|[xyn]")
_USE_QUOTES = "Put an entry or a value that has a separator in quotes"


def read_table(collector: Collector, table: Table, format: str | None) -> str:
    """Returns the name of the format that it found."""
    titles, header, rows = table
    kinds = _kinds(table, format)
    column, values = _choose(header, kinds, format)
    name, values_name = (unquoted(header.get(c, "")) for c in (column, values))
    unread = (header.get(c, f"column {c + 1}") for c in kinds if c not in (column, values))
    runs_on = (row.place for row in rows if "\n" in row.text)
    collector.warn("Skipped as no part of the table: {}.", *(title.text for title in titles))
    if not all(map(heading, header.values())):
        collector.warn("Skipped as the header: {}.", *header.values())
    collector.warn("These columns were not read: {}.", *unread)
    collector.warn("A quoted cell takes in the lines below it, at {}. Check its quotes.", *runs_on)

    headed = heading(values_name).replace("factors", "multipliers")
    if format in MEANINGS and headed in MEANINGS and headed != format:
        raise RequestError(f"its header says {headed}, not {format}.")
    said = next((word for word in (format, headed) if word in (*MEANINGS, "replacements")), None)
    width = max(column, values, *header)
    entries = [_entry(row, column, values, width, said) for row in paced(rows, 1024)]
    found = meaning_of(collector, entries, said, "biases") if said or values >= 0 else "lines"
    if found == "biases" and not format:
        check_boosts(collector, entries, values_name, is_known=bool(said))
    if kinds.get(column) in ("ids", "token ids") and found != "replacements":
        return collector.add(found, (e._replace(text=as_id(e.text)) for e in entries), "ids")
    is_vague = found != "replacements" and (not heading(name) or "token" in name.lower())
    if is_vague and entries and all(entry.text.isdecimal() for entry in entries):
        cause = f"{quote(entries[0].text)} could be a token id or a text"
        raise RequestError(f'{entries[0].place}: {cause}. Head the column "id" or "phrase".')
    return collector.add(found, entries)


def _kinds(table: Table, format: str | None) -> dict[int, str]:
    """Returns what each column holds, by its name or else by its cells. An index is left out."""
    cells: dict[int, list[str | float]] = defaultdict(list)
    for row in table.rows:
        for column, cell in row.cells.items():
            cells[column].append(row.numbers.get(column, cell))
    numeric = {c for c in cells if 2 * sum(type(v) is str for v in cells[c]) <= len(cells[c])}
    kinds = {c: heading(table.header.get(c, "")) for c in sorted({*cells, *table.header})}
    if 0 in numeric and 1 in cells.keys() - numeric and _is_index(cells[0], table.header, format):
        del kinds[0]
    for c, kind in kinds.items():
        if kind in ("", "notes") and c in numeric:
            kinds[c] = "numbers"
        elif kind in ("", "factors", "values") and c not in numeric:
            kinds[c] = "texts" if c in cells and not kind else "notes"
        elif kind in ("avoided", "replacements") and all(_MARK.fullmatch(str(v)) for v in cells[c]):
            kinds[c] = "marks"
    return kinds


def _is_index(cells: list[str | float], header: dict[int, str], format: str | None) -> bool:
    """Whether a first column only numbers the rows. Under a header, some may be left out."""
    if heading(header.get(0, "")) in ("avoided", "phrases"):
        return False
    if header and header.get(0, "" if format else "#").lower() in ("#", "id"):  # or pandas's ""
        return all(isinstance(n, float) and n >= 0 and n.is_integer() for n in cells)
    return len(cells) > 1 and any(cells == [*range(n, n + len(cells))] for n in (0, 1))


def _choose(header: dict[int, str], kinds: dict[int, str], format: str | None) -> tuple[int, int]:
    """Returns the column of the entries, and that of their values or -1."""
    if format == "replacements" and not header:
        return 0, 1
    columns = [*kinds] if header else [*kinds][:2]

    def having(*wanted: str) -> list[int]:
        return [column for kind in wanted for column in columns if kinds[column] == kind]

    names = having("avoided") and having("avoided", "token ids", "phrases")
    effects = having("biases", "multipliers")
    for rivals, role in (names, "could each hold the entries"), (effects, "both give an effect"):
        if rivals[1:]:
            both = " and ".join(quote(header[column]) for column in rivals[:2])
            raise RequestError(f'{both} {role}. Head one of them "notes".')
    column, *_ = *having(*_FOR_ENTRIES), *columns, 0
    if heading(header.get(column, "")) == "replacements":
        raise RequestError('no column is named as the one to ban. Head it "avoid".')
    if format == "replacements":
        return column, [*having("replacements"), column + 1][0]
    columns = [c for c in columns if c > column] + [c for c in columns if c < column]
    if not header and "numbers" in kinds.values():  # a second column of text is at fault
        return column, [*columns, -1][0]
    values = having(*_FOR_VALUES)
    if format or having("factors") or kinds.get(column) in ("ids", "token ids"):
        values = [c for c in values if kinds[c] != "replacements"]
    return column, [*values, -1][0]


def _entry(row: Row, column: int, values: int, width: int, meaning: str | None) -> Entry:
    text, cell = row.cells.get(column, ""), unquoted(row.cells.get(values, ""))
    value = cell if meaning == "replacements" else number_in(cell)
    # A cell beyond the header may be a note, but not the rest of an entry or of its value.
    beyond = [more for c, more in row.cells.items() if c > width]
    is_cut = any(re.match(r"[-+−–]?\d", more) or f"{text}, {more}" in row.text for more in beyond)
    if not text:
        fault = f"{quote(row.text)} has no entry in column {column + 1}"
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
        return Entry(row.place, unquoted(text), value if cell else BLANK)
    raise RequestError(f"{row.place}: {fault}.")
