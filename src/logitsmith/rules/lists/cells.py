"""Rows and tables, and what one cell holds: a number, a heading, or a text in quotes."""

import re
import unicodedata
from typing import NamedTuple

_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9]\d*)(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?|-inf")
_NOUN = r"(?:(?:key)?words?|phrases?|terms?|strings?|tokens?|entry|entries|text|list)"
_TITLE = re.compile(
    rf"(?i)(?:(?:my|our|the|list of) )?(?:(?:ban(?:ned)?|bad|forbidden|block(?:ed)?|slop|stop) ?"
    rf"{_NOUN}(?: list)?|{_NOUN} (?:to (?:ban|avoid|block)|list)|blacklist):?|{_NOUN}:?"
)
_HEADINGS = {
    "token ids": r"token ids?",
    "ids": r"ids?",  # which may only number the rows
    "biases": r"(?:logit )?bias(?:es)?(?: value)?",
    "penalties": r"penalty|penalties",
    "multipliers": r"(?:prob(?:ability)? )?multipliers?",
    "factors": r"(?:prob(?:ability)? )?(?:factor|scale|adjustment)s?",  # if nothing says more
    "counts": r"(?:count|frequency|freq|occurrence)s?",
}
_QUOTED = re.compile(r"""(["'`])(.+)\1|“(.+)”|‘(.+)’|„(.+)“|«\s?(.+?)\s?»|\*\*(.+)\*\*""")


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
        return heading_of(self.name(column))

    def name(self, column: int | None) -> str:
        return self.above[-1].cell(column) if self.above else ""


def number_in(cell: str) -> float | None:
    text = re.sub("^[−–]", "-", unicodedata.normalize("NFKC", cell))
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def is_number(cell: str) -> bool:
    return number_in(cell) is not None


def is_negative(cell: str) -> bool:
    return (number_in(cell) or 0) < 0


def is_title(text: str) -> bool:
    return bool(_TITLE.fullmatch(text))


def heading_of(cell: str) -> str | None:
    name = " ".join(re.findall(r"[^\W_]+", re.sub(r"\(.*\)", "", cell[:80]).lower()))
    kinds = (kind for kind, pattern in _HEADINGS.items() if re.fullmatch(pattern, name))
    return next(kinds, "phrases" if is_title(name) else None)


def unquoted(cell: str) -> str:
    """Without the quotes of a word processor, of code or of Markdown."""
    quoted = _QUOTED.fullmatch(cell)
    return quoted[quoted.lastindex or 0] if quoted else cell
