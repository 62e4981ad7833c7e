"""What the text formats share: lines, comments, bullets, quotes, cells and numbers."""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from logitsmith.pacing import paced

BULLET = (
    r"(?:(?:[-*+]|\d{1,5}[.)]|[a-z]\))[^\S\n]++(?:\[[ xX]\] )?|[•·・●○◦▪■‣⁃☐\uf0b7])[^\S\n]*(?=\S)"
)
SLASHED = r"/(.+)/([dgimsuy]*),?"  # a pattern and its flags, as JavaScript writes them

_CSV_QUOTED = r'"(?:[^"]|"")*+"'
_QUOTES = {'"': '"', "'": "'", "`": "`", "**": "**", "“": "”", "‘": "’", "„": "“", "«": "»"}
_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9]\d*)(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d+)?|-inf")
# A quoted cell is matched too, so that none of its lines is taken for a comment.
_COMMENT = re.compile(
    rf"(?m)(?<![^\n,;|\t]) *{_CSV_QUOTED}(?= *(?:[,;|\t]|$))"
    r"|^[ \t]*((?:#+|//) +(?![-+][\d.,]+$)\S.*)"
)
_FENCED = re.compile(r"(\s*)```\w*[ \t]*(\n(?:(?!```).*\n)+)```\s*")
_PREAMBLE = re.compile(r"""\A(\s*+)(?:sep=.(?=\n)|(?:\w+ )?\w+ *= *(?=[\[{]\s*["'\[]))""")

Line = tuple[str, str]  # its place in the file, such as "line 3", and its text


class Row(NamedTuple):
    """A line and, by their columns, its cells that are not blank. They still have their quotes."""

    place: str
    text: str
    cells: dict[int, str]


def without_comments(text: str) -> tuple[str, list[str]]:
    """Returns the text with its comments blanked, and the comments."""
    comments = [comment.strip() for comment in _COMMENT.findall(text) if comment]
    return _COMMENT.sub(lambda found: "" if found[1] else found[0], text), comments


def without_wrapping(text: str) -> str:
    """Blanks a code fence around the text, Excel's `sep=` and the name that code gives a list."""
    fenced = _FENCED.fullmatch(text)
    return _PREAMBLE.sub(r"\1", fenced[1] + fenced[2] if fenced else text)


def numbered(text: str) -> list[Line]:
    """Returns the lines that are not blank."""
    lines = enumerate(map(str.strip, text.split("\n")), 1)
    return [(f"line {number}", line) for number, line in lines if line]


def rows_of(text: str, separator: str) -> Iterator[Row]:
    """Yields the rows that are not blank. A cell is quoted only if the quote closes at its end.

    The `csv` module would edit `"Oh," she said`, and let a stray quote swallow the rows below it.
    """
    mark, space = re.escape(separator), " *" if separator == "\t" else r"[ \t]*"
    cell = rf"(?:{space}{_CSV_QUOTED}{space}(?![^{mark}\n])|[^{mark}\n]*)"
    cells_in, number = re.compile(f"({cell}){mark}").findall, 1
    for row in paced(re.findall(f"(?m)^{cell}(?:{mark}{cell})*+", text), 1024):
        texts = enumerate(map(str.strip, cells_in(row + separator)))
        if cells := {column: text for column, text in texts if text not in ("", '""')}:
            yield Row(f"line {number}", row.strip(), cells)
        number += row.count("\n") + 1


def unquoted(cell: str) -> str:
    """Takes off one pair of quotes: a spreadsheet's, a word processor's, code's or Markdown's."""
    left = "**" if cell.startswith("**") else cell[:1]
    right, inner = _QUOTES.get(left), cell[len(left) : -len(left)]
    if not (right and inner and cell.endswith(right)):
        return cell
    if right in "\"'" and right not in inner.replace(right * 2, ""):
        return inner.replace(right * 2, right)  # as CSV and YAML escape their quotes
    has_two_pairs = right in re.sub(r"\b['’]\b", "", inner)  # as in "a" or "b"
    return cell if has_two_pairs else inner


def number_in(cell: str) -> float | None:
    """Returns a cell's number, or False for "false", which is how other tools write a ban."""
    text = re.sub("^[−–]", "-", unicodedata.normalize("NFKC", cell.strip('" ')).lower())
    if _NUMBER.fullmatch(text):
        return float(text.replace(",", "."))
    return False if text == "false" else None


def as_id(text: str) -> int | str:
    return int(text) if re.fullmatch(r"\s*[0-9]{1,18}\s*", text) else text
