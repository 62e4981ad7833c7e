"""`card`: a payment card's number, by its grouping, its issuer's digits and its checksum."""

import re
from collections.abc import Iterator

from logitsmith.checking.detectors.recognizer import Recognizer, Span
from logitsmith.checking.detectors.syntax import (
    NUMBER_END,
    NUMBER_START,
    OPEN_NUMBER,
    REFERENCE,
    WIDE_GAP,
    Lead,
    compiled,
    digits_of,
)

_NUMBER = compiled(
    rf"""{NUMBER_START}
    (?: \d{{12,19}} (?P<end>)
      | \d{{4}} (?P<gap>{WIDE_GAP}) \d{{6}} (?P=gap) \d{{4,5}} (?P<end>)
      | \d{{4}} (?P<gap>{WIDE_GAP}) \d{{4}} (?P=gap) \d{{4}} (?P<end>)
        (?: (?P=gap) \d{{1,4}} (?P<end>) (?: (?P=gap) \d{{1,3}} (?P<end>) )? )?
    ) {NUMBER_END}"""
)
_ISSUED = re.compile(
    r"""  4 (?: \d{12} | \d{15} | \d{18} )                                  # Visa
        | (?: 5[1-5]\d\d | 2[2-6]\d\d | 27[0-2]\d | 9792 | 8[12]\d\d ) \d{12}  # Mastercard, others
        | (?: 3[47]\d\d | 1800 | 2131 ) \d{11}                              # American Express, JCB
        | 3[05689] \d{12,17}                                                # Diners Club, JCB
        | (?: 5[0678] | 6\d ) \d{10,17}                                     # Maestro, Discover
    """,
    re.VERBOSE,
)
_CALLED_CARD = Lead(r"(?: card | cc | visa | mastercard | maestro | amex ) \b \D{0,16}")


class Card(Recognizer):
    name = "card"
    finds = "payment cards' numbers whose checksum is right"
    clue = compiled(r"\d{4}")
    open_end = compiled(OPEN_NUMBER)
    beginning = compiled(
        rf"{NUMBER_START}(?:[3-6]\d|2[2-7])\d\d(?:{WIDE_GAP}?\d{{4}}){{1,3}}{WIDE_GAP}?\d{{0,3}}\Z"
    )

    def spans(self, text: str, start: int) -> Iterator[Span]:
        """A number may stand beside others, such as its expiry date, so each grouping is tried."""
        while found := _NUMBER.search(text, start):
            first = found.start()
            start = first + 1
            for end in reversed(found.ends("end")):
                is_apart = end == found.end() or text[end].isspace()
                if is_apart and _is_card(text, first, end):
                    yield first, end
                    start = end
                    break

    def key(self, value: str) -> str:
        return digits_of(value)


def _is_card(text: str, start: int, end: int) -> bool:
    digits = digits_of(text[start:end])
    if not _passes_luhn(digits) or len(set(digits)) == 1:
        return False
    if _CALLED_CARD.precedes(text, start):
        return True
    return bool(_ISSUED.fullmatch(digits)) and not REFERENCE.precedes(text, start)


def _passes_luhn(digits: str) -> bool:
    total = 0
    for place, digit in enumerate(reversed(digits)):
        value = int(digit) * (2 if place % 2 else 1)
        total += value - 9 if value > 9 else value
    return total % 10 == 0
