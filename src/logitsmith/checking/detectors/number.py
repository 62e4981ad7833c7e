"""`number`: a figure in digits."""

from collections.abc import Iterable, Iterator, Sequence

from logitsmith.checking.detectors.recognizer import Recognizer, Span, Spared, SparedKeys
from logitsmith.checking.detectors.syntax import SPACE, START, compiled, digits_of

_FIGURE = rf"""
    (?: (?P<whole> (?!0) \d{{1,3}} (?P<mark>[.,'’]|{SPACE}) \d{{3}} (?:(?P=mark)\d{{3}})*+
                 | \d{{1,2}} (?P<mark>,) (?:\d\d,)++ \d{{3}} )               # as in India
        (?: (?!(?P=mark)) [.,] (?P<fraction>\d++) )? (?!\d)
      | (?P<whole>\d++) (?: [.,] (?P<fraction>\d++) )?
    )"""
_ANYWHERE = compiled(_FIGURE)
_APART = compiled(rf"{START}{_FIGURE}")
_LIST_NUMBER = compiled(r"(?<=(?:\A|\n)[\x20\t>\#*(]{0,32})\d{1,3}(?:\.\d{1,2})*[.)]\*{0,2}\s")
_DIGITS = compiled(r"\d++")
_ONES = "one|two|three|four|five|six|seven|eight|nine"
_TEENS = "ten|eleven|twelve|thirteen|fourteen|fifteen|sixteen|seventeen|eighteen|nineteen"
_TENS = "twenty|thirty|forty|fifty|sixty|seventy|eighty|ninety"
_VALUES = dict(
    zip(f"zero|{_ONES}|{_TEENS}|{_TENS}".split("|"), [*range(20), *range(20, 100, 10)], strict=True)
)
_IN_WORDS = compiled(rf"\b(?:(?:{_TENS})(?:-(?:{_ONES}))?|zero|{_ONES}|{_TEENS})\b")


class Number(Recognizer):
    name = "number"
    finds = "figures in digits, apart from a list's own numbers"
    clue = compiled(r"\d")
    open_end = compiled(rf"\d(?:\d|(?<=\d)(?:[.,'’)]|{SPACE}))*+(*SKIP)\*{{0,2}}\Z")
    is_private = False

    def spans(self, text: str, start: int) -> Iterator[Span]:
        while found := _APART.search(text, start):
            start = found.end()
            if listed := _LIST_NUMBER.match(text, found.start()):
                start = listed.end()
            else:
                yield found.span()

    def keys_in(self, text: str) -> Iterator[str]:
        """A source may also have a small number as an English word."""
        for found in _ANYWHERE.finditer(text):
            yield from _readings(found[0])
            if found["mark"] and found["mark"].isspace():  # they may be two numbers after all
                yield from (_plain(digits) for digits in _DIGITS.findall(found[0]))
        for start, end in self.spans(text, 0):  # which part "v2.5.1" otherwise
            yield from _readings(text[start:end])
        for words in _IN_WORDS.findall(text.lower()):
            yield str(sum(_VALUES[word] for word in words.split("-")))

    def spared(self, allowed: Sequence[str], sources: Sequence[str]) -> Spared:
        return _SparedNumbers(self, [*allowed, *sources])


class _SparedNumbers(SparedKeys):
    def __contains__(self, value: str) -> bool:
        return not self.keys.isdisjoint(_readings(value))


def _readings(written: str) -> Iterable[str]:
    """Returns the values that a figure may have.

    >>> _readings("1,200.50"), _readings("1,5"), _readings("1.200")
    (['1200.5'], ['1.5'], ['1200', '1.2'])
    """
    found = _ANYWHERE.match(written)
    assert found is not None
    readings = [_plain(found["whole"], found["fraction"] or "")]
    if found["mark"] == "." and written.count(".") == 1 and not found["fraction"]:
        readings.append(_plain(*written.split(".")))
    return readings


def _plain(whole: str, fraction: str = "") -> str:
    decimals = digits_of(fraction).rstrip("0")
    return (digits_of(whole).lstrip("0") or "0") + (f".{decimals}" if decimals else "")
