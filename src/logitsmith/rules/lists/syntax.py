"""What the formats share: entries, rows and their cells, quotes and numbers."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any, NamedTuple

import regex

from logitsmith.pacing import paced

BLANK = object()  # the value of an entry that has none, which JSON's null is not
BULLET = (
    r"(?:(?:[-*+]|\d{1,5}[.)]|[a-z]\))[^\S\n]++(?:\[[ xX]\] )?|[•·・●○◦▪■‣⁃☐\uf0b7])[^\S\n]*(?=\S)"
)
SLASHED = r"/(.+)/([dgimsuy]*),?"  # a pattern and its flags, as JavaScript writes them
BAR = r"(?<!\\)\|"  # one that is not escaped
CSV_QUOTED = r'"(?:[^"]|"")*+"'

_QUOTES = {'"': '"', "'": "'", "`": "`", "**": "**", "“": "”", "‘": "’", "„": "“", "«": "»"}
_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9]\d*)(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d+)?|-inf")


class ListEntry(NamedTuple):
    """One entry of a list. Every format is read into these."""

    place: str  # in the file, such as "line 3"
    text: Any  # a phrase, a pattern or a token id
    value: Any = BLANK  # a number or a preferred word


class Row(NamedTuple):
    """A line that is split into cells. Those that are not blank are kept by their columns."""

    place: str
    text: str
    cells: dict[int, str]  # they still have their quotes
    numbers: dict[int, float]  # the values of those cells that are numbers

    @property
    def is_pair(self) -> bool:
        """Whether it has a number beside something else."""
        return len(self.cells) > 1 and bool(self.numbers)


def lines_of(text: str) -> list[ListEntry]:
    """Returns the lines that are not blank."""
    lines = enumerate(map(str.strip, text.split("\n")), 1)
    return [ListEntry(f"line {number}", line) for number, line in lines if line]


def row_of(place: str, text: str, parts: Iterable[str]) -> Row:
    """Makes a row of a line and the parts that it was split into."""
    cells = {}
    numbers = {}
    for column, cell in enumerate(map(str.strip, parts)):
        if cell in ("", '""'):
            continue
        cells[column] = cell
        number = number_in(cell)
        if number is not None:
            numbers[column] = number
    return Row(place=place, text=text.strip(), cells=cells, numbers=numbers)


def rows_of(text: str, separator: str) -> list[Row]:
    """Splits at a pattern, and drops blank rows. A cell is quoted if its quote closes at its end.

    The `csv` module would edit `"Oh," she said`, and let a stray quote swallow the rows below it.
    """
    # No separator begins with a letter or a digit, so runs of them are passed in one step.
    space = rf"(?:(?!{separator})[ \t])*+"
    plain = rf"(?:\w++|(?!{separator}).)*+"
    cell = rf"(?P<cell>{space}{CSV_QUOTED}{space}(?={separator}|$)|{plain})"
    rows = []
    number = 1
    for line in paced(regex.finditer(f"(?m)^{cell}(?:(?:{separator}){cell})*+", text), 1024):
        rows.append(row_of(f"line {number}", line[0], line.captures("cell")))
        number += line[0].count("\n") + 1
    return [row for row in rows if row.cells]


def unquoted(cell: str) -> str:
    """Takes off one pair of quotes: a spreadsheet's, a word processor's, code's or Markdown's."""
    left = "**" if cell.startswith("**") else cell[:1]
    right = _QUOTES.get(left)
    inner = cell[len(left) : -len(left)]
    if not (right and inner and cell.endswith(right)):
        return cell
    if right in "\"'" and right not in inner.replace(right * 2, ""):
        return inner.replace(right * 2, right)  # as CSV and YAML escape their quotes
    has_two_pairs = right in re.sub(r"\b['’]\b", "", inner)  # as in "a" or "b"
    return cell if has_two_pairs else inner


def number_in(cell: str) -> float | None:
    """Returns a cell's number, or False for "false", which is how other tools write a ban."""
    text = cell.strip('" ').lower()
    if text[:1].isalpha():
        return False if text == "false" else None
    text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("–", "-")
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def as_id(text: str) -> int | str:
    """Returns the token id that a text spells, or else the text."""
    return int(text) if re.fullmatch(r"\s*[0-9]{1,18}\s*", text) else text
