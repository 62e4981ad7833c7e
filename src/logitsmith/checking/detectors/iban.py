"""`iban`: a bank account's international number, by its country's length and its checksum."""

from collections.abc import Iterator

from logitsmith.checking.detectors.recognizer import Recognizer, Span
from logitsmith.checking.detectors.syntax import HYPHEN, SPACE, START, compiled

_COUNTRIES_BY_LENGTH = {
    15: "NO",
    16: "BE",
    18: "AX DK FI FK FO GL NL SD",
    19: "MK SI",
    20: "AT BA EE KZ LT LU MN XK",
    21: "CH HR LI LV",
    22: "BG BH CR DE GB GE GG IE IM JE ME RS VA",
    23: "AE GI IL IQ OM SO TL",
    24: "AD CZ ES MD PK RO SA SE SK TN VG",
    25: "LY PT ST",
    26: "IS TR",
    27: "BI DJ FR GR IT MC MR SM",
    28: "AL AZ BY CY DO GT HN HU LB NI PL SV",
    29: "BR EG PS QA UA",
    30: "JO KW MU YE",
    31: "MT SC",
    32: "LC",
    33: "RU",
}
_LENGTHS = {
    country: length
    for length, countries in _COUNTRIES_BY_LENGTH.items()
    for country in countries.split()
}
_GAP = rf"(?:{SPACE}|{HYPHEN})"
_HEAD = rf"{START}(?P<country>[A-Za-z]{{2}})[0-9]{{2}}"
_NUMBER = compiled(rf"{_HEAD}(?:{_GAP}?(?P<character>[A-Za-z0-9])){{11,29}}+")
_GROWING = compiled(rf"{_HEAD}(?:{_GAP}?[A-Za-z0-9]){{0,29}}+{_GAP}?\Z")


class Iban(Recognizer):
    name = "iban"
    finds = "IBANs whose checksum is right"
    clue = compiled(r"[A-Za-z][0-9]{2}")
    open_end = compiled(rf"{START}[A-Za-z](?:[A-Za-z][0-9]?)?\Z")

    def spans(self, text: str, start: int) -> Iterator[Span]:
        for found in _NUMBER.finditer(text, start, overlapped=True):
            length = _LENGTHS.get(found["country"].upper())
            ends = found.ends("character")
            if length is None or len(ends) < length - 4:
                continue
            end = ends[length - 5]
            is_apart = not text[end : end + 1].isalnum() or not text[end].isascii()
            if is_apart and _has_right_checksum(self.key(text[found.start() : end])):
                yield found.start(), end

    def key(self, value: str) -> str:
        return "".join(filter(str.isalnum, value)).upper()

    def open_from(self, text: str, start: int) -> int:
        growing = self.telling_from(text, start)
        return super().open_from(text, start) if growing is None else growing

    def telling_from(self, text: str, start: int) -> int | None:
        for found in _GROWING.finditer(text, start, overlapped=True):
            if len(self.key(found[0])) <= _LENGTHS.get(found["country"].upper(), 0):
                return found.start()
        return None


def _has_right_checksum(iban: str) -> bool:
    digits = "".join(str(int(character, 36)) for character in iban[4:] + iban[:4])
    return int(digits) % 97 == 1
