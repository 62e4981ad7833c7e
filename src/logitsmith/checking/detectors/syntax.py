"""The pieces that the detectors' patterns share. They are verbose, in regex's version 1."""

import regex

# Scripts without spaces, and Korean with its particles, put their letters right beside a value.
LETTER = r"[\p{Latin}\p{Cyrillic}\p{Greek}]"
ALNUM = r"[\p{Latin}\p{Cyrillic}\p{Greek}\d]"
SPACE = r"[\x20\u00a0\u2007\u2009\u202f]"
HYPHEN = r"[\-\u2010-\u2013\uff0d]"
# In a string literal, the letter of an escape such as \n is no part of the next word.
START = rf"(?:(?<!{ALNUM})(?<!\\(?=[nrt]))|(?<=\\[nrt]))"
END = rf"(?!{ALNUM})"
GAP = rf"(?:{SPACE}|{HYPHEN}|\.)"  # between the groups of a number
WIDE_GAP = rf"(?:{SPACE}{HYPHEN}{SPACE}|{SPACE}{{2}}|{GAP})"
# A number of a fixed length is none if it is part of a longer one. A comma parts fields, as in CSV.
NUMBER_START = rf"{START}(?<!\d\.|(?<![\d,])0,|\d{HYPHEN}|\+)"
NUMBER_END = rf"{END}(?!\.\d|{HYPHEN}\d)"
OPEN_NUMBER = rf"\d(?:\d|(?<=\d)(?:{SPACE}{HYPHEN}\Z|{WIDE_GAP}))*+(*SKIP)\Z"
JOINT = r"[\W_]{0,3}"  # between the words of a name: phone number, phone_number, phoneNumber

_CONTEXT = 64  # characters before a value, in which a word may say what it is
_WORD_START = rf"(?:(?<!{LETTER})|(?-i:(?<=[a-z]{{2}})(?=[A-Z])))"  # also in camelCase


def compiled(pattern: str) -> "regex.Pattern[str]":
    return regex.compile(pattern, regex.VERSION1 | regex.VERBOSE)


class Lead:
    """Words that stand before a value and say what it is. Their case does not matter.

    >>> Lead(r"order\\W*").precedes("Order #12", 7)
    True
    """

    def __init__(self, pattern: str) -> None:
        self._backwards = compiled(rf"(?ri){_WORD_START}(?:{pattern})")

    def precedes(self, text: str, at: int) -> bool:
        return bool(self._backwards.match(text, max(at - _CONTEXT, 0), at))


_THING = r"""(?: order | invoice | ticket | tracking | reference | ref\.? | serial | isbn(?:-1[03])?
    | issn | sku | case | booking | confirmation | transaction | receipt | policy | part | model
    | patent | item | imei | ean | upc | doi | version | rma | (?<!(?:caller|tax)[\W_]?) id )"""
_BELONGING_TO = r"""(?: on | for | in | of | with | about ) \x20
    (?: the | this | that | my | your | his | her | our | their ) \x20"""
_IN_CLAUSE = r"[^\w.,;!?\n]"
_IS = rf"{_IN_CLAUSE}{{1,3}} (?: is | was | are )"
_NUMBER = r"(?: numbers? | no\.? | nr\.? | id | code )"
_LEADING_TO = rf"(?: :\**\s{{1,4}} )? {_IN_CLAUSE}{{0,6}}"
# A shop's or a library's own number, which may have any shape. The word must name the number, as it
# does in neither "Thanks for your order! 4111..." nor "The card on the order is 4111...".
REFERENCE = Lead(
    rf"""{_THING} {JOINT} {_NUMBER} (?: \x20{_BELONGING_TO} \w+ )? (?:{_IS})? {_LEADING_TO}
       | (?<!{_BELONGING_TO}) {_THING} (?:{_IS})? {_LEADING_TO}
       | {_THING} [\x20\#*`(]{{1,4}}"""
)


def digits_of(text: str) -> str:
    """Returns a text's digits in ASCII, whatever their script."""
    return "".join(str(int(character)) for character in text if character.isdecimal())
