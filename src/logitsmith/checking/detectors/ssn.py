"""`ssn`: a social security number of the United States."""

from collections.abc import Iterator

from logitsmith.checking.detectors.recognizer import Recognizer, Span
from logitsmith.checking.detectors.syntax import (
    END,
    HYPHEN,
    REFERENCE,
    SPACE,
    START,
    Lead,
    compiled,
    digits_of,
)

_GAP = rf"(?:{SPACE}|{HYPHEN}|\.)"
_FIRST = rf"{START}(?<!\d[.,]|\d{HYPHEN})"
_NUMBER = compiled(rf"{_FIRST}\d{{3}}({_GAP}?)\d\d\1\d{{4}}{END}(?![.,]\d|{HYPHEN}\d)")
_ISSUABLE = compiled(rf"(?!000|666|9)\d{{3}}{HYPHEN}(?!00)\d\d{HYPHEN}(?!0000)\d{{4}}")
_CALLED_SSN = Lead(r"(?: ssn | ss\# | social\W?security | itin ) \D{0,32}")


class Ssn(Recognizer):
    name = "ssn"
    finds = "social security numbers of the United States"
    clue = compiled(r"\d{4}")
    open_end = compiled(rf"\d(?:\d|(?<=\d)(?:{_GAP}|,))*+(*SKIP)\Z")
    beginning = compiled(rf"{_FIRST}\d{{3}}{HYPHEN}\d\d{HYPHEN}\d{{1,3}}\Z")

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
