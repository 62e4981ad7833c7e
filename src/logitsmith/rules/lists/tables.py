"""Reads a table: a column of phrases or ids, and perhaps one of numbers or preferred words."""

import re
from collections import defaultdict

from logitsmith.errors import RequestError, quote
from logitsmith.pacing import paced
from logitsmith.rules.lists.collector import Collector, ambiguous
from logitsmith.rules.lists.layouts import Table, heading
from logitsmith.rules.lists.numbers import MEANINGS, Pair, add_pairs, guess_meaning
from logitsmith.rules.lists.replacements import add_swaps
from logitsmith.rules.lists.syntax import Row, as_id, number_in, unquoted

_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:[.,' \u00a0\u202f]\d{3})+")
_FLAG = re.compile("(?i)(?:yes|no|true|false|[xyn01])?$")
_YES_OR_NO = re.compile("(?i)(?:yes|no|true|false|[xyn])?$")
_USE_QUOTES = "Put a phrase or a number that has a comma in quotes"


def read_table(collector: Collector, table: Table, format: str | None) -> str:
    """Returns the name of the format that it found."""
    titles, header, rows = table
    entries, numbers, rest = _choose_columns(table, format in MEANINGS)
    if (preferred := _preferred_column(table, entries, format)) is not None:
        rest, numbers = [c for c in sorted((*rest, numbers)) if c not in (preferred, -1)], -1
    unread = [header.get(column, f"column {column + 1}") for column in rest]
    entries_name, numbers_name = (unquoted(header.get(c, "")) for c in (entries, numbers))
    collector.warn("Skipped as no part of the table: {}.", *titles)
    if not all(map(heading, header.values())):
        collector.warn("Skipped as the header: {}.", *header.values())
    collector.warn("These columns were not read: {}.", *unread)
    runs_on = (row.place for row in rows if "\n" in row.text)
    collector.warn("A quoted cell takes in the lines below it, at {}. Check its quotes.", *runs_on)

    headed = heading(numbers_name).replace("factors", "multipliers")
    if format in MEANINGS and headed in MEANINGS and headed != format:
        raise RequestError(f"its header says {headed}, not {format}.")
    meaning = next((said for said in (format, headed) if said in MEANINGS), None)
    width = max(entries, numbers, *header)
    pairs = [_pair(row, entries, numbers, width, meaning) for row in paced(rows, 1024)]
    if preferred is not None:
        cells = (_preferred(row, preferred, width) for row in rows)
        return add_swaps(collector, ((*p[:2], cell) for p, cell in zip(pairs, cells, strict=True)))
    pairs = _as_entries(pairs, entries_name)
    if not meaning:
        meaning = guess_meaning(collector, pairs, usual="biases") if numbers >= 0 else "lines"
    if meaning == "biases" and not format:
        _check_boosts(collector, pairs, numbers_name)
    add_pairs(collector, pairs, meaning)
    return meaning


def _choose_columns(table: Table, is_named: bool) -> tuple[int, int, list[int]]:
    """Returns the column of the entries, that of the numbers or -1, and the rest."""
    header, cells = table.header, defaultdict(list)
    for row in paced(table.rows, 1024):
        for column, cell in row.cells.items():
            cells[column].append(number_in(cell))
    columns = sorted(cells)
    numeric = [c for c in columns if 2 * cells[c].count(None) <= len(cells[c])]
    if columns[1:] and columns[1] not in numeric and _is_index(cells[0], header, is_named):
        del columns[0], numeric[0]
    if header:
        entries, numbers = _by_header(table, columns, numeric)
    else:  # the first two columns, in either order
        entries, numbers, *_ = *(columns if numeric else columns[:1]), -1, -1
        if entries in numeric and numbers not in (*numeric, -1):
            entries, numbers = numbers, entries
    return entries, numbers, [c for c in columns if c not in (entries, numbers)]


def _preferred_column(table: Table, entries: int, format: str | None) -> int | None:
    """Returns the column of the texts to write instead, unless the table gives another effect."""
    kinds = {column: heading(name) for column, name in table.header.items()}
    named = [column for column, kind in kinds.items() if kind == "preferred"]
    if format == "replacements":
        return [*named, entries + 1][0]
    if format or {*kinds.values()} & {"biases", "multipliers", "factors"}:
        return None
    # A column headed "use" may only mark the rows.
    texts = (c for c in named if not all(_YES_OR_NO.match(r.cells.get(c, "")) for r in table.rows))
    return None if kinds.get(entries) in ("ids", "token ids") else next(texts, None)


def _preferred(row: Row, column: int, width: int) -> str:
    if "\n" in (cell := row.cells.get(column, "")) or max(row.cells) > max(column, width):
        fix = "Give one preferred text on one line, in quotes if it has a comma"
        raise RequestError(f"{row.place}: {quote(row.text)} does not fit the header. {fix}.")
    return unquoted(cell)


def _is_index(numbers: list[float | None], header: dict[int, str], is_named: bool) -> bool:
    """Whether the first column only numbers the rows. Under a header, some may be left out."""
    name = header.get(0, "" if is_named else "#")  # pandas gives its index none
    if numbers and header and name.lower() in ("#", "id"):
        return all(number is not None and number >= 0 and number % 1 == 0 for number in numbers)
    return len(numbers) > 1 and any(numbers == [*range(n, n + len(numbers))] for n in (0, 1))


def _by_header(table: Table, columns: list[int], numeric: list[int]) -> tuple[int, int]:
    _, header, rows = table

    def named(*kinds: str) -> list[int]:
        return [column for kind in kinds for column in header if heading(header[column]) == kind]

    if len(effects := [quote(header[c]) for c in named("biases", "multipliers")]) > 1:
        raise RequestError(f"{' and '.join(effects)} both give an effect. Keep one column.")
    texts = [c for c in named("") if c in columns and c not in numeric]
    sure = named("avoided", "token ids", "phrases")
    if sure[1:] and named("avoided"):
        if not all(_FLAG.match(row.cells.get(sure[0], "")) for row in rows):
            both = " and ".join(quote(header[column]) for column in sure[:2])
            raise RequestError(f'{both} could each hold the entries. Head one of them "notes".')
        del sure[0]  # "avoid" only marks the rows
    entries, *_ = *sure, *texts, *named("ids"), *columns, 0
    if entries in named("preferred"):
        raise RequestError('no column is named as the one to ban. Head it "avoid".')
    others = named("factors", "values") + sorted(numeric, key=lambda column: column < entries)
    spoken_for = entries, *named("ids", "preferred")
    others = [column for column in others if column in numeric and column not in spoken_for]
    return entries, [*named(*MEANINGS), *others, -1][0]


def _pair(row: Row, entries: int, numbers: int, width: int, meaning: str | None) -> Pair:
    place, entry, cell = row.place, row.cells.get(entries, ""), unquoted(row.cells.get(numbers, ""))
    number, has_thousands = number_in(cell), _THOUSANDS.fullmatch(cell)
    if not entry:
        raise RequestError(f"{place}: {quote(row.text)} has no entry in column {entries + 1}.")
    if "\n" in entry or (entry[0] == '"' and entry.count('"') % 2):
        raise RequestError(f"{place}: a quote opens and its cell or line ends first. Close it.")
    if entry[-1] in ",;" and f"{entry}\t" in row.text:
        fix = "Use one separator, or put the entry in quotes"
        raise RequestError(f"{place}: the last mark of {quote(entry)} could be a separator. {fix}.")
    extra = [text for column, text in row.cells.items() if column > width]
    if any(re.match(r"[-+−–]?\d", text) or f"{entry}, {text}" in row.text for text in extra):
        raise RequestError(f"{place} has more cells than a phrase and its number. {_USE_QUOTES}.")
    if has_thousands and meaning is None:
        raise ambiguous(place, f"{cell} could be a count or have decimals", *MEANINGS)
    if cell and number is None and not (has_thousands and meaning == "counts"):
        fix = _USE_QUOTES if f"{entry}, {cell}" in row.text else "Write it like -5 or 0.5"
        raise RequestError(f"{place}: {quote(cell)} is not a number. {fix}.")
    return Pair(place, unquoted(entry), number)


def _as_entries(pairs: list[Pair], name: str) -> list[Pair]:
    """Makes ids of the entries, if the name of their column says so."""
    kind = heading(name)
    if kind in ("ids", "token ids"):
        return [pair._replace(entry=as_id(pair.entry)) for pair in pairs]
    if pairs and (not kind or "token" in name.lower()) and all(p.entry.isdecimal() for p in pairs):
        cause = f"{quote(pairs[0].entry)} could be a token id or a text"
        raise RequestError(f'{pairs[0].place}: {cause}. Head the column "id" or "phrase".')
    return pairs


def _check_boosts(collector: Collector, pairs: list[Pair], name: str) -> None:
    """Under a name such as `penalty` or `rank`, a positive number is hardly meant as a boost."""
    boosts = [pair for pair in pairs if (pair.number or 0) > 0]
    if boosts and name and not re.search("(?i)value|weight|boost|bias", name):
        if heading(name) == "biases" or all((pair.number or 0) >= 0 for pair in pairs):
            cause = f"as biases, the numbers under {quote(name)} would make phrases likelier"
            raise ambiguous(boosts[0].place, cause, "counts (to ban them)", "biases")
        collector.warn("The positive numbers under {} were read as boosts.", name)
