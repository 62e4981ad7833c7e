"""Tables: a column of phrases or ids, perhaps a column of numbers, perhaps a header."""

import csv
import io
import math
import re
import unicodedata
from collections import Counter
from itertools import pairwise, takewhile
from typing import NamedTuple

from logitsmith.errors import RequestError, listed, quote
from logitsmith.pacing import paced
from logitsmith.rules.lists.collector import Collector, ambiguous, as_id, unquoted
from logitsmith.rules.lists.numbers import MEANINGS, Pair, add_pairs, guess_meaning

_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9]\d*)(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?|-inf")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:[.,' \u00a0\u202f]\d{3})+")
_NAME = re.compile(r"(?i)(?!nan$|inf|none$|null$|ban$)[^\W\d][^\d/]*")  # unlike a spoilt number
_HEADINGS = {  # in the order in which they take precedence
    "token ids": r"token ids?",
    "phrases": r"(?:banned |bad )?(?:(?:key)?word|phrase|term|string|token|text)s?|entry|avoid",
    "ids": r"ids?",
    "biases": r"(?:logit )?bias(?:es)?(?: value)?|penalty|penalties",
    "multipliers": r"(?:prob(?:ability)? )?multipliers?",
    "counts": r"(?:count|frequency|freq|occurrence)s?",
    "factors": r"(?:prob(?:ability)? )?(?:factor|scale|adjustment)s?",
}
_ENTRIES = ("token ids", "phrases", "ids")
_MOST_TITLES = 5

Row = dict[int, str]  # the cells that are not empty, by their columns


class Table(NamedTuple):
    """Rows are by their line numbers. `entries` and `numbers` are columns; -1 is none."""

    titles: dict[int, Row]
    header: Row
    rows: dict[int, Row]
    entries: int
    numbers: int


def find_table(text: str, *, is_sure: bool, is_sheet: bool) -> Table | None:
    """Returns None if the text is better read as a plain list, which may hold "July 4, 1776"."""
    for separator in filter(text.__contains__, "\t;|,"):
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        cells = (
            {n: c.strip() for n, c in enumerate(row) if c.strip()} for row in paced(reader, 64)
        )
        rows = {reader.line_num: row for row in cells if row}  # noqa: B035 (it moves on)
        rules = {
            n
            for n, row in rows.items()
            if max(row) and re.fullmatch("[-:]{3,}", "".join(row.values()))
        }
        table = _laid_out({n: row for n, row in rows.items() if n not in rules}, rules)
        is_sheet &= f"{separator} " not in text.strip().partition("\n")[0]  # that was typed
        if rules or _is_convincing(table, is_sure or separator == "\t", is_sheet):
            return table
    return None


def read_table(collector: Collector, table: Table, format: str | None) -> str:
    """Returns the name of the format that it found."""
    held, name = (table.header.get(column, "") for column in (table.entries, table.numbers))
    for line, row in table.titles.items():
        collector.skip(f"line {line}", " ".join(row.values()), "a title")
    if table.header and not _heading(held):
        collector.skip("the header", " ".join(table.header.values()), "no entry")
    others = {column for row in table.rows.values() for column in row} - {
        table.entries,
        table.numbers,
    }
    if unread := [
        table.header.get(c, f"column {c + 1}") for c in sorted(others) if not _is_index(table, c)
    ]:
        collector.warnings.append(f"These columns were not read: {listed(unread)}.")
    headed = _heading(name).replace("factors", "multipliers")
    if format in MEANINGS and headed in MEANINGS and headed != format:
        raise RequestError(f"its header says {headed}, not {format}.")
    meaning = next((said for said in (format, headed) if said in MEANINGS), None)
    pairs = [_pair(table, line, meaning) for line in paced(table.rows, 1024)]
    if _heading(held) in ("ids", "token ids"):
        pairs = [pair._replace(entry=as_id(pair.entry)) for pair in pairs]
    elif (
        pairs
        and (not _heading(held) or "token" in held.lower())
        and all(p.entry.isdecimal() for p in pairs)
    ):
        cause = f"{quote(pairs[0].entry)} could be a token id or a text"
        raise RequestError(f'{pairs[0].place}: {cause}. Head the column "id" or "phrase".')
    if table.numbers >= 0 and pairs and pairs[0].number is None and not table.header:
        collector.may_be_title(pairs[0].entry)
    found = meaning or (
        "lines" if table.numbers < 0 else guess_meaning(collector, pairs, usual="biases")
    )
    boost = next((pair for pair in pairs if (pair.number or 0) > 0), None)
    if (
        boost
        and found == "biases"
        and not (format or re.search("(?i)^$|value|weight|boost|bias", name))
    ):
        cause = f"as biases, the numbers under {quote(name)} would make phrases likelier"
        if meaning or all((pair.number or 0) >= 0 for pair in pairs):
            raise ambiguous(boost.place, cause, "counts (to ban them)", "biases")
        collector.warnings.append(f"The positive numbers under {quote(name)} were read as boosts.")
    add_pairs(collector, pairs, found)
    return found


def _laid_out(rows: dict[int, Row], rules: set[int]) -> Table:
    """Finds the header and the two columns. `rules` are the lines of Markdown's `|---|`."""
    top = [*takewhile(lambda n: len(rows[n]) < 2 or not _numbers_in(rows[n]), rows)][
        : _MOST_TITLES + 1
    ]
    wide = [line for line in top if max(rows[line]) > 0]
    named = [n for n in wide if n + 1 in rules or {*map(_heading, rows[n].values())} & {*_ENTRIES}]
    unknown = [
        n for n in wide[-1:] if len(rows[n]) > 1 and all(map(_NAME.fullmatch, rows[n].values()))
    ]
    start = next(iter(named + unknown), 0)
    header = rows.get(start, {})
    if (
        not header
        and len(top) == 1 < len(rows)
        and top[0] + 1 not in rows
        and " " in rows[top[0]].get(0, "")
    ):
        start = top[0]  # a title, set apart by a blank line
    body = {n: row for n, row in rows.items() if n > start and n + 1 not in rules}
    filled = Counter(column for row in body.values() for column in row)
    numbered = Counter(column for row in body.values() for column in _numbers_in(row))
    numeric = [column for column in sorted(numbered) if 2 * numbered[column] >= filled[column]]
    kinds = {column: _heading(name) for column, name in header.items()}
    ranked = [column for kind in _HEADINGS for column in kinds if kinds[column] == kind]
    texts = [column for column in sorted(header or filled) if column not in numeric]
    sure = [column for column in ranked if kinds[column] in _ENTRIES[:2]]
    entries = next(
        iter(sure + texts * bool(body) + [c for c in ranked if kinds[c] == "ids"] + numeric), 0
    )
    effects = [
        c for c in ranked if kinds[c] in MEANINGS or (kinds[c] == "factors" and c in numeric)
    ]
    if len(both := [quote(header[c]) for c in effects if kinds[c] in MEANINGS[:2]]) > 1:
        raise RequestError(f"line {start}: {' and '.join(both)} both give an effect. Keep one.")
    titles = {line: row for line, row in rows.items() if line <= start and row is not header}
    table = Table(titles, header, body, entries, -1)
    others = [
        c
        for c in sorted(numeric, key=lambda c: c < entries)
        if c != entries and not _is_index(table, c)
    ]
    return table._replace(numbers=next(iter(effects + others), -1))


def _is_convincing(table: Table, is_sure: bool, is_sheet: bool) -> bool:
    """Raises if the text might be either a table or a plain list."""
    rows, header = [*table.rows.values()], table.header
    is_full = all(len(row) > 1 for row in rows)
    if table.numbers < 0 and _heading(header.get(table.entries, "")):  # with notes beside
        fits = all(max(row) <= max(header) for row in rows) and any(map(max, rows))
        return fits and (
            is_sheet or is_sure or all(_is_index(table, c) for c in header if c < table.entries)
        )
    if any(_number(cell) < 0 for row in rows for cell in _numbers_in(row).values() if len(row) > 1):
        return True
    if table.numbers < 0:
        return table.entries > 0 and is_full and _is_index(table, 0)
    if header or is_sure or (is_full and (len(rows) > 1 or len(rows[0]) == 2)):
        return True
    for line, row in table.rows.items():
        if len(row) == 2 and (cell := _numbers_in(row).get(table.numbers)) and _number(cell) <= 100:
            cause = f"{cell} could be part of the phrase or its bias"
            raise ambiguous(f"line {line}", cause, "lines", "biases")
    return False


def _pair(table: Table, line: int, meaning: str | None) -> Pair:
    row, place = table.rows[line], f"line {line}"
    phrase, cell = unquoted(row.get(table.entries, "")), row.get(table.numbers, "")
    width = max(table.entries, table.numbers, *table.header)
    fix = "Put a phrase or a number that has a comma in quotes"
    if "\n" in phrase:
        raise RequestError(f"{place}: a quote opens on an earlier line and is not closed there.")
    if any(column > width and re.match(r"[-+−–]?\d", text) for column, text in row.items()):
        raise RequestError(f"{place} has more cells than a phrase and its number. {fix}.")
    if (has_thousands := _THOUSANDS.fullmatch(cell)) and meaning is None:
        raise ambiguous(place, f"{cell} could be a count or have decimals", *MEANINGS)
    if cell and math.isnan(_number(cell)) and not (meaning == "counts" and has_thousands):
        raise RequestError(f"{place}: {quote(cell)} is not a number. {fix}.")
    if not phrase:
        raise RequestError(
            f"{place}: {quote([*row.values()])} has no entry in column {table.entries + 1}."
        )
    return Pair(place, phrase, _number(cell) if cell else None)


def _is_index(table: Table, column: int) -> bool:
    """Whether a column before the entries only numbers the rows. pandas may have skipped some."""
    cells = [row.get(column, "") for row in table.rows.values()]
    if (
        column >= table.entries
        or not all(map(str.isdecimal, cells))
        or len(max(cells, key=len, default="")) > 9
    ):
        return False
    steps = {int(second) - int(first) for first, second in pairwise(cells)}
    if table.header:
        return _heading(table.header.get(column, "")) in ("", "ids") and min(steps, default=1) > 0
    return steps == {1} and int(cells[0]) <= 1


def _numbers_in(row: Row) -> Row:
    return {column: cell for column, cell in row.items() if not math.isnan(_number(cell))}


def _number(cell: str) -> float:
    """Returns NaN for a cell that is no number."""
    text = re.sub("^[−–]", "-", unicodedata.normalize("NFKC", cell))
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else math.nan


def _heading(cell: str) -> str:
    """Returns what a header's name says that its column holds, if anything."""
    name = " ".join(re.findall(r"[^\W_]+", re.sub(r"\(.*\)", "", cell[:80]).lower()))
    return next((kind for kind, pattern in _HEADINGS.items() if re.fullmatch(pattern, name)), "")
