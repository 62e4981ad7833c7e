"""`phone`. An international number is checked against its country's plan, by `phonenumbers`.

A national one could be of any country. So it needs a shape that only telephone numbers have, or a
word beside it that says what it is.
"""

from collections.abc import Iterator
from contextlib import suppress

import phonenumbers

from logitsmith.checking.detectors.recognizer import Recognizer, Span
from logitsmith.checking.detectors.syntax import (
    ALNUM,
    END,
    GAP,
    HYPHEN,
    JOINT,
    LETTER,
    REFERENCE,
    SPACE,
    START,
    Lead,
    compiled,
    digits_of,
)

_LEAST_DIGITS = 7
_MOST_DIGITS = 15
_MOST_GROUPS = 9

# A comma belongs to an amount if few digits stand beside it. Otherwise it parts fields, as in CSV.
_GROUP = rf"""(?: \(\+?\d{{1,5}}\)
    | (?!\d{{1,3}},\d) \d++ (?!(?![xX]{SPACE}?\d|ext){LETTER}|:\d) )"""
_IN_OTHER_VALUE = rf"""(?<=\d[.:/]) \d | (?<=\d,) \d{{1,3}}+ (?!{HYPHEN}|\.?\d)
    | (?<=\d{HYPHEN}|\p{{Sc}}{SPACE}?)
    | (?<={LETTER}(?:{HYPHEN}|_)|\#) (?<!(?i:phone|tel|fax|mobile|cell)\W{{1,3}})"""
_EXTENSION = rf"{SPACE}?(?i:x|ext\.?){SPACE}?\d{{1,6}}+{END}"
# Groups of digits in a row. They may be one number, several, or none.
_ROW = compiled(
    rf"""{START} (?=[+(\d]) (?!{_IN_OTHER_VALUE})
    (?: \+ (?:{SPACE}(?=\d{{1,3}}{GAP}))? )? (?P<group>{_GROUP})
    (?: (?: {SPACE}?(?:{HYPHEN}|/){SPACE}? | {GAP} )? (?P<group>{_GROUP}) )*+
    (?P<extension>{_EXTENSION})?"""
)
_PARTING = compiled(rf"\s|(?<=(?:\d[^\w/]{{0,2}}){{{_LEAST_DIGITS}}})/")
_INTERNATIONAL = compiled(r"\(?\+|(?:00|011)(?=\D?[1-9])")
_NATIONAL = compiled(
    rf"""  (?:1{GAP})? \d{{3}} ({HYPHEN}|\.) \d{{3}} \1 \d{{4}}        # 202-555-0134
         | (?:1{GAP})? [2-9]\d\d (?:{GAP}|/) \d{{3}} {GAP} \d{{4}}   # 202 555 0134
         | (?:\d{GAP}?)? \((?:\d{{2,3}}|0\d{{1,4}})\) {GAP}?
           (?:\d{{7,8}}|\d{{2,5}}(?:{GAP}\d{{2,4}}){{1,3}})            # (08) 8747 6301
         | (?=(?:\D*\d){{9,12}}\Z) 0\d{{1,4}}
           (?: (?:{SPACE}?(?:{HYPHEN}|/){SPACE}?|{GAP}) \d{{2,8}} ){{1,4}}   # 020 7946 0958
         | \d\d ({HYPHEN}) \d\d \2 \d\d \2 \d\d                         # 71-33-52-22
         | [2-9]\d\d {HYPHEN} 0\d{{3}}                                  # 555-0134, and no range
    """
)
_SOMETHING_ELSE = compiled(
    rf"""  (?:19|20)\d\d ({HYPHEN}|[./]) [01]?\d \1 [0-3]?\d (?:{SPACE}.*)?       # a date
         | [0-3]?\d ({HYPHEN}|[./]) [0-3]?\d \2 (?:19|20)\d\d (?:{SPACE}.*)?
         | (?:(?:1[5-9]|20)\d\d \D{{1,3}})+ (?:1[5-9]|20)\d\d                     # years
         | [1-9]\d{{0,2}} (?:(?:\.|{SPACE})\d{{3}})+ (?<=000)                     # an amount
         | \d*00 {SPACE}?{HYPHEN}{SPACE}? \d*00                                   # a range
         | \d+\.\d+ (?:\D.*)?(?<!\.\d+\.\d+.*)                                    # a fraction
         | (?:(?:25[0-5]|2[0-4]\d|1?\d?\d)\.){{3}} \d{{1,3}}                      # an IP address
    """
)
_CALLED_PHONE = Lead(
    rf"""(?: (?:tele|cell)?phones? | tel | t[eé]l[eé](?:f|ph)on\w* | mobile? | m[oó]vil | cell | fax
          | whatsapp | sms | hotline | helpline | landline | dial | телефон\w* | тел
          | call (?: \s (?: me | us | him | her | them ) )?
        )
        (?: {JOINT} (?: numbers? | no | nr ) )? (?: \W{{1,3}} (?: is | at | on ) ){{0,2}} \W{{0,8}}
      | (?: (?:phone|mobile) \x20 number \x20 (?:for|of|on) (?:\x20\w+){{1,3}}
          | number \x20 on \x20 file ) (?:\x20is|:) \W{{1,4}}
      | (?: desk | office | home | work | contact ) \W{{0,2}} : \W{{0,4}}
      | (?: 电话 | 電話 | 手机 | 전화 ) \D{{0,8}}"""
)
_ABOUT_CALLING = Lead(
    r"""(?: call(?:s|ed|ing)? | (?:tele)?phon(?:e[ds]?|ing) | dial\w* | ring | rang | mobile
          | fax\w* | text(?:s|ed|ing)? | messag(?:es?|ing) | voicemail | reach\w* | contact\w*
          | answering
          | (?: my | your | his | her | our | their ) \s (?:\w+\s)? number | anrufen | appel\w*
        ) \b (?: [^.!?\n] | \.\d ){0,40} \W{0,3}"""
)
# Talk of calling is weak evidence, so it yields to any other name, and to these shapes.
_CALLED_OTHERWISE = Lead(
    rf"""(?: (?: account | customer | member(?:ship)? | claim | licen[cs]e | passport | routing )
             {JOINT} (?: number | no | nr ) (?: \x20 (?: for | of | on ) (?:\x20\w+){{1,3}} )?
           | account | (?<!(?:area|country)\x20) code | pin | quote | quoting
         ) (?:\x20is)? [\x20:\#*`"]{{1,6}}"""
)
_TIME_OR_AMOUNT = compiled(rf"1\d{{9}} | [1-9] (?:(?:\.|{SPACE})\d{{3}}){{2,}}")
_POSTCODE = compiled(r"(?<=\b(?:[A-Z]{2}|(?i:zip(?:\x20?code)?):?)\x20) \d{5}-\d{4}")
_LABEL = compiled(
    rf"(?i)(?:{SPACE}|{HYPHEN}|\(){{1,3}}(?:office|fax|mobile|cell|home|work|phone|tel){END}"
)
_UNIT = compiled(rf"(?i){SPACE}?(?:[\p{{Sc}}%]|(?:usd|eur|gbp|euros?|dollars|pounds|times){END})")
_ROW_CHARACTER = rf"[\d()+.,:/{HYPHEN}{SPACE}]"


class Phone(Recognizer):
    name = "phone"
    finds = "telephone numbers: international ones, and national ones by their shape or a word"
    clue = compiled(r"\d\D{0,3}\d")
    # After enough digits, the next word may be a label, a unit or an extension.
    open_end = compiled(
        rf"""[+(\d] {_ROW_CHARACTER}*+ (*SKIP)
        (?: (?<=(?:\d\D{{0,4}}){{{_LEAST_DIGITS}}})
            {LETTER}{{1,7}}+ (?:\.?{SPACE}?\d{{0,6}}+) )? \Z"""
    )
    beginning = compiled(
        rf"""(?<!{ALNUM})
        (?: \+\d | \(\d{{2,4}}\) | [2-9]\d\d{HYPHEN}\d{{3}}{HYPHEN} | 0\d{{2,4}}{SPACE}\d\d )
        [\d().{HYPHEN}{SPACE}]{{0,16}}+ \Z"""
    )

    def spans(self, text: str, start: int) -> Iterator[Span]:
        for row in _ROW.finditer(text, start):
            if len(row[0]) < _LEAST_DIGITS:
                continue
            groups = row.spans("group")
            groups[0] = (row.start(), groups[0][1])
            for first, end in _numbers_among(text, groups):
                yield first, row.end() if end == groups[-1][1] else end

    def key(self, value: str) -> str:
        """It is the number without the prefixes that are dialled before it."""
        row = _ROW.match(value)
        number = value[: row.end("group")] if row else value
        if parsed := _parsed(number):
            return str(parsed.national_number)
        digits = digits_of(number)
        return digits[1:] if len(digits) == 11 and digits[0] == "1" else digits.lstrip("0")

    def keys_in(self, text: str) -> Iterator[str]:
        """An allowed number needs no word beside it."""
        yield from super().keys_in(text)
        for row in _ROW.finditer(text):
            if _LEAST_DIGITS <= len(row[0]) <= 3 * _MOST_DIGITS:
                yield self.key(row[0])


def _numbers_among(text: str, groups: list[Span]) -> Iterator[Span]:
    """Yields the numbers in a row of groups. If it is not one number, it is parted at gaps."""
    start = groups[0][0]
    end = groups[-1][1]
    if REFERENCE.precedes(text, start) and not _INTERNATIONAL.match(text, start):
        return
    if len(groups) <= _MOST_GROUPS and _is_number(text, start, end):
        yield start, end
        return
    done = start
    for index, (first, _) in enumerate(groups):
        if first < done or (index and not _PARTING.match(text, first - 1)):
            continue
        ends = [last for _, last in groups[index : index + _MOST_GROUPS]]
        apart = [last for last in reversed(ends) if last == end or _PARTING.match(text, last)]
        if last := _end_of_number(text, first, apart):
            yield first, last
            done = last


def _is_number(text: str, start: int, end: int) -> bool:
    """Whether a whole row is a national number. An international one may end before its row."""
    written = text[start:end]
    digits = digits_of(written)
    if not _LEAST_DIGITS <= len(digits) <= _MOST_DIGITS or "+" in written[:2]:
        return False
    if _SOMETHING_ELSE.fullmatch(written) or _UNIT.match(text, end):
        return False
    if _CALLED_PHONE.precedes(text, start):
        return True
    if _POSTCODE.fullmatch(text, start, end):
        return False
    if _NATIONAL.fullmatch(written):
        return True
    is_grouped = len(digits) < len(written)
    if _LABEL.match(text, end):
        return is_grouped or len(digits) >= 9
    if _TIME_OR_AMOUNT.fullmatch(written) or _CALLED_OTHERWISE.precedes(text, start):
        return False
    return (is_grouped or len(digits) in (10, 11)) and _ABOUT_CALLING.precedes(text, start)


def _end_of_number(text: str, start: int, ends: list[int]) -> int | None:
    """Returns the best of some `ends` for a number that has other digits beside it, or may have."""
    if not _INTERNATIONAL.match(text, start):
        marked = (end for end in ends if not text[start:end].replace(" ", "").isdecimal())
        return next((end for end in marked if _has_national_shape(text, start, end)), None)
    numbers = [(end, number) for end in ends if (number := _parsed(text[start:end]))]
    for end, number in numbers:
        if phonenumbers.is_valid_number(number):
            return end
    # A plan changes, and people make numbers up. But a bare "+12000000" is more likely a gain.
    for end, _ in numbers:
        written = text[start:end]
        is_grouped = not written[1:].isdecimal()
        least = 9 if is_grouped and written[0] != "0" else 11
        is_amount = _SOMETHING_ELSE.fullmatch(written.lstrip("+")) or _UNIT.match(text, end)
        if len(digits_of(written)) >= least and (is_grouped or written[0] == "+") and not is_amount:
            return end
    return None


def _has_national_shape(text: str, start: int, end: int) -> bool:
    if not _NATIONAL.fullmatch(text, start, end):
        return False
    return not any(other.fullmatch(text, start, end) for other in (_SOMETHING_ELSE, _POSTCODE))


def _parsed(written: str) -> phonenumbers.PhoneNumber | None:
    """Returns an international number, if it has a country's code and not too many digits."""
    prefix = _INTERNATIONAL.match(written)
    digits = digits_of(written[prefix.end() :].replace("(0)", "")) if prefix else ""
    if _LEAST_DIGITS <= len(digits) <= _MOST_DIGITS:
        with suppress(phonenumbers.NumberParseException):
            return phonenumbers.parse(f"+{digits}")
    return None
