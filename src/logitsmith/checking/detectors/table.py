"""The built-in detectors. Where two of one rule find the same span, the first names it."""

from functools import cache

from logitsmith.checking.detectors.card import Card
from logitsmith.checking.detectors.email import Email
from logitsmith.checking.detectors.iban import Iban
from logitsmith.checking.detectors.ip import Ip
from logitsmith.checking.detectors.link import Link
from logitsmith.checking.detectors.number import Number
from logitsmith.checking.detectors.phone import Phone
from logitsmith.checking.detectors.quotation import Quotation
from logitsmith.checking.detectors.recognizer import Recognizer
from logitsmith.checking.detectors.secret import Secret
from logitsmith.checking.detectors.ssn import Ssn

_ROWS = (Secret, Email, Iban, Card, Ssn, Ip, Phone, Link, Number, Quotation)
RECOGNIZERS: dict[str, type[Recognizer]] = {row.name: row for row in _ROWS}


@cache
def recognizer_named(name: str) -> Recognizer:
    return RECOGNIZERS[name]()
