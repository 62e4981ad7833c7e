"""The last guard against a silent misread: phrases that still look like some list's syntax."""

import re
from collections.abc import Iterator, Sequence

from logitsmith.errors import listed
from logitsmith.pacing import paced
from logitsmith.rules.lists.lines import OTHER_ENDS

_ANYWHERE = {
    "a pattern or an escape": r"^\^|\w\*|\[\w+\]\w|\w\?\w|\w\(\w{1,3}\)|^/.+/$|\\|[\x00-\x08]",
    "a tokenizer's mark for a space": r"^[Ġ▁]",
    "text that was decoded wrongly": r"â€|[ÂÃ][\x80-\xbf]",
}
# JSON says where an entry begins and ends.
_IN_TEXT = {
    "quotes or brackets": r"""^["“`].|.["”`]$|^'.*'$|^_.+_$|" "|"""
    r"""^[\[{(][^\]})]*$|^[^\[{(]*\w[\]})]$""",
    "a bullet": r"^(?:[-+–—•·*>\u2190-\u2bff]+ |•|(?:-|\d{1,3}[.)])[^\W\d])",
    "a line break": OTHER_ENDS,
    "a line between sections": r"^[-=_*]{3,}$",
    "a note": r"\w \(.*\)$|\s(?:#|//|[-–—]|[-=]?>|→)\s|\w: \S",
    "a bias": r"^[-+−]\d|\w\s*(?:=\s*[-+−]?|\s[-+−])\d",
    "several entries": r"\w ?[|;•] ?\w|\w / \w|[^\W\d]/\w+/\w"
    r"|^([^\W\d]+), ?(?!(?i:\1)\b)[^\W\d]+(?:, ?[^\W\d]+)*$",
}


def remarks(phrases: Sequence[str], *, is_json: bool) -> Iterator[str]:
    if not is_json and len(phrases) > 1 and all(map(str.isdecimal, phrases)):
        yield f'{listed(phrases, 3)} were read as text. Above token ids, put the line "token id".'
    suspects = [text for text in phrases if not (text.isascii() and text.isalnum())]
    for what, sign in (_ANYWHERE if is_json else _ANYWHERE | _IN_TEXT).items():
        if odd := dict.fromkeys(filter(re.compile(sign).search, paced(suspects, 1024))):
            yield f"Read literally, though it seems to hold {what}: {listed(odd, 3)}."
            suspects = [text for text in suspects if text not in odd]
