"""Reads a table's entries: a column of phrases, and perhaps one of numbers."""

import math
import re

from logitsmith.errors import RequestError, listed, quote
from logitsmith.pacing import paced
from logitsmith.rules.lists import frontends
from logitsmith.rules.lists.cells import Row, Table, is_number, number_in, unquoted
from logitsmith.rules.lists.collector import Collector, ambiguous
from logitsmith.rules.lists.numbers import MEANINGS, Pair, add_pairs, guess_meaning

_AMOUNT = re.compile("(?i)value|weight|boost|bias")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:[.,' \u00a0\u202f]\d{3})+")


def read_table(collector: Collector, table: Table, format: str | None) -> str:
    """Returns the format that it found."""
    _note_what_is_left_out(collector, table)
    meaning, rows = _meaning(table, format), table.rows
    if len(rows) > 2 and _is_total(table):
        collector.skip(rows[-1].place, " ".join(rows[-1].filled), "the sum of the rows above")
        rows = rows[:-1]
    has_ids = table.heading(table.phrases) in ("ids", "token ids")
    pairs = [_pair(table, row, meaning, has_ids) for row in paced(rows, 1024)]
    if pairs and _may_be_ids(table) and all(p.entry.isdecimal() for p in pairs):
        raise RequestError(
            f"{pairs[0].place}: {quote(pairs[0].entry)} could be a token id or a text. Head the "
            'column "id" or "phrase".'
        )
    if table.numbers is None and meaning is None:
        add_pairs(collector, pairs, "biases")
        return "lines"
    meaning = meaning or _guessed_meaning(collector, table, pairs)
    add_pairs(collector, pairs, meaning)
    return meaning


def _note_what_is_left_out(collector: Collector, table: Table) -> None:
    for row in table.above[:-1] if table.heading(table.phrases) else table.above:
        collector.skip(row.place, " ".join(row.filled), "a title or header")
    header = table.above[-1] if table.above else Row(0, [])
    width = max((len(row.cells) for row in table.rows), default=0)
    others = (c for c in range(min(width, 100)) if c not in (table.phrases, table.numbers))
    unread = [header.cell(c) or f"column {c + 1}" for c in others if _matters(table, c)]
    if unread:
        collector.warnings.append(f"These columns were not read: {listed(unread)}.")


def _matters(table: Table, column: int) -> bool:
    """Numbers before the phrases only count the rows, unless their heading says otherwise."""
    cells = [cell for row in table.rows if (cell := row.cell(column))]
    may_count_rows = column < table.phrases and table.heading(column) in (None, "ids")
    return bool(cells) and not (may_count_rows and all(map(is_number, cells)))


def _meaning(table: Table, format: str | None) -> str | None:
    """What the format or the header says that the numbers are."""
    headed = table.heading(table.numbers)
    headed = "multipliers" if headed == "factors" else headed
    if format in MEANINGS:
        if headed in MEANINGS and headed != format:
            raise RequestError(f"{table.above[-1].place}: its header says {headed}, not {format}.")
        return format
    if headed == "penalties":
        for row in table.rows:
            if (number_in(row.cell(table.numbers)) or 0) > 0:
                raise RequestError(
                    f"{row.place}: as a bias, {row.cell(table.numbers)} would make its phrase "
                    "likelier. Write penalties as negative numbers."
                )
        return "biases"
    return headed if headed in MEANINGS else None


def _may_be_ids(table: Table) -> bool:
    name = table.name(table.phrases).lower()
    return not table.heading(table.phrases) or name in ("token", "tokens")


def _guessed_meaning(collector: Collector, table: Table, pairs: list[Pair]) -> str:
    """Under a heading such as "rank" or "severity", a ban list must not turn into boosts."""
    meaning, name = guess_meaning(collector, pairs, usual="biases"), table.name(table.numbers)
    numbers = [pair.number for pair in pairs if pair.number is not None]
    if meaning == "biases" and name and not _AMOUNT.search(name) and max(numbers, default=0) > 0:
        cause = f"as biases, the numbers under {quote(name)} would make phrases likelier"
        if min(numbers) >= 0:
            raise ambiguous(table.above[-1].place, cause, "counts (to ban them)", "biases")
        collector.warnings.append(f"The positive numbers under {quote(name)} were read as boosts.")
    return meaning


def _is_total(table: Table) -> bool:
    *numbers, last = (number_in(row.cell(table.numbers)) or 0 for row in table.rows)
    is_named = table.rows[-1].cell(table.phrases).lower() in ("total", "sum")
    return is_named and math.isclose(sum(numbers), last)


def _pair(table: Table, row: Row, meaning: str | None, has_ids: bool) -> Pair:
    phrase, cell = unquoted(row.cell(table.phrases)), row.cell(table.numbers)
    headed = len(table.above[-1].cells) if table.above else 0
    extras = row.cells[max(table.phrases + 1, (table.numbers or 0) + 1, headed) :]
    if "\n" in phrase:
        raise RequestError(f"{row.place}: a quote opens here and is not closed on this line.")
    if any(is_number(extra) or extra.isdecimal() for extra in extras):
        raise RequestError(
            f"{row.place} has more cells than a phrase and its number: {quote(row.cells)}. Put "
            "a phrase or a number that has a comma in quotes, or add a header."
        )
    number = number_in(cell)
    if _THOUSANDS.fullmatch(cell) and meaning is None:
        raise ambiguous(row.place, f"{cell} could be a count or have decimals", *MEANINGS)
    if cell and number is None and not (meaning == "counts" and _THOUSANDS.fullmatch(cell)):
        raise RequestError(
            f"{row.place}: {quote(cell)} is not a number. Correct it, or put a phrase that has "
            "a comma in quotes."
        )
    if cell and not phrase:
        raise RequestError(f"{row.place}: {cell} has no phrase. Add one, or remove the row.")
    return Pair(row.place, frontends.as_id(phrase) if has_ids else phrase, number)
