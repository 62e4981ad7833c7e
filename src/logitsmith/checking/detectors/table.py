"""The built-in detectors. Where two of one rule find the same span, the first names it."""

from functools import cache
from importlib import import_module

from logitsmith.checking.detectors.recognizer import Recognizer

# Each name is that of a module here too, and leads to the name of its class.
RECOGNIZERS = {
    "secret": "Secret",
    "email": "Email",
    "iban": "Iban",
    "card": "Card",
    "ssn": "Ssn",
    "ip": "Ip",
    "phone": "Phone",
    "link": "Link",
    "number": "Number",
    "quotation": "Quotation",
}


@cache
def recognizer_named(name: str) -> Recognizer:
    """Imports it only now, since its patterns and tables take a moment that other rules save."""
    recognizer: Recognizer = getattr(import_module(f"{__package__}.{name}"), RECOGNIZERS[name])()
    return recognizer
