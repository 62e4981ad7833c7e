"""`ssn`: a social security number of the United States."""

from collections.abc import Iterator

from logitsmith.checking.detectors.recognizer import Recognizer, Span
from logitsmith.checking.detectors.syntax import (
    GAP,
    HYPHEN,
    NUMBER_END,
    NUMBER_START,
    OPEN_NUMBER,
    REFERENCE,
    Lead,
    compiled,
    digits_of,
)

_NUMBER = compiled(rf"{NUMBER_START}\d{{3}}({GAP}?)\d\d\1\d{{4}}{NUMBER_END}")
_ISSUABLE = compiled(rf"(?!000|666|9)\d{{3}}{HYPHEN}(?!00)\d\d{HYPHEN}(?!0000)\d{{4}}")
_CALLED_SSN = Lead(r"(?: ssn | ss\# | social[\W_]?security | itin ) \D{0,32}")


class Ssn(Recognizer):
    name = "ssn"
    finds = "social security numbers of the United States"
    clue = compiled(r"\d{4}")
    open_end = compiled(OPEN_NUMBER)
    beginning = compiled(rf"{NUMBER_START}\d{{3}}{HYPHEN}\d\d{HYPHEN}\d{{1,3}}\Z")

    def spans(self, text: str, start: int) -> Iterator[Span]:
        """Without its hyphens, a number must be called one."""
        for found in _NUMBER.finditer(text, start):
            has_shape = _ISSUABLE.fullmatch(found[0]) and not REFERENCE.precedes(
                text, found.start()
            )
            if has_shape or _CALLED_SSN.precedes(text, found.start()):
                yield found.span()

    def key(self, value: str) -> str:
        return digits_of(value)

    def keys_in(self, text: str) -> Iterator[str]:
        return map(self.key, (found[0] for found in _NUMBER.finditer(text)))
