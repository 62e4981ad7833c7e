"""The pieces that the detectors' patterns share. They are verbose, in regex's version 1."""

import regex

# Scripts without spaces, and Korean with its particles, put their letters right beside a value.
LETTER = r"[\p{Latin}\p{Cyrillic}\p{Greek}]"
ALNUM = r"[\p{Latin}\p{Cyrillic}\p{Greek}\d]"
SPACE = r"[\x20\u00a0\u2007\u2009\u202f]"
HYPHEN = r"[\-\u2010-\u2013]"
# In a string literal, the letter of an escape such as \n is no part of the next word.
START = rf"(?:(?<!{ALNUM})(?<!\\(?=[nrt]))|(?<=\\[nrt]))"
END = rf"(?!{ALNUM})"
GAP = rf"(?:{SPACE}|{HYPHEN}|\.)"  # between the groups of a number
# A number of a fixed length is none if it is part of a longer one.
NUMBER_START = rf"{START}(?<!\d[.,]|\d{HYPHEN}|\+)"
NUMBER_END = rf"{END}(?![.,]\d|{HYPHEN}\d)"
OPEN_NUMBER = rf"\d(?:\d|(?<=\d)(?:{GAP}|,))*+(*SKIP)\Z"

_CONTEXT = 64  # characters before a value, in which a word may say what it is


def compiled(pattern: str) -> "regex.Pattern[str]":
    return regex.compile(pattern, regex.VERSION1 | regex.VERBOSE)


class Lead:
    """Words that stand before a value and say what it is. Their case does not matter.

    >>> Lead(r"order\\W*").precedes("Order #12", 7)
    True
    """

    def __init__(self, pattern: str) -> None:
        self._backwards = compiled(rf"(?ri)(?<!{LETTER})(?:{pattern})")

    def precedes(self, text: str, at: int) -> bool:
        return bool(self._backwards.match(text, max(at - _CONTEXT, 0), at))


# A shop's or a library's own number, which may have any shape.
REFERENCE = Lead(
    r"""(?: order | invoice | ticket | tracking | reference | ref | serial | isbn(?:-1[03])? | issn
          | sku | case | booking | confirmation | transaction | receipt | policy | part | model
          | patent | item | imei | ean | upc | doi | version | id
        )
        (?: \W{1,3} (?: number | no | nr | id | code | is | was ) ){0,2} \W{0,6}"""
)


def digits_of(text: str) -> str:
    """Returns a text's digits in ASCII, whatever their script."""
    return "".join(str(int(character)) for character in text if character.isdecimal())
