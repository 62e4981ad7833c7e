"""Warnings for entries that were kept as they stand, though they look like something else."""

import re

from logitsmith.errors import listed
from logitsmith.pacing import paced
from logitsmith.rules.lists.collector import Collector

_ANYWHERE = {
    "a pattern or an escape": r"^\^|\w\*|\[\w+\]\w|\w\?\w|\w\(\w{1,3}\)|^/.+/$|\\|[\x00-\x08]",
    "a tokenizer's mark for a space": r"^[Ġ▁]",
    "text that was decoded wrongly": r"â€|[ÂÃ][\x80-\xbf]|\ufffd",
}
# JSON says where an entry begins and ends.
_IN_TEXT = {
    "quotes or brackets": r"""^["“`].|.["”`]$|^'.*'$|^_.+_$|" "|"""
    r"""^[\[{(][^\]})]*$|^[^\[{(]*\w[\]})]$""",
    "a bullet": r"^(?:[-+–—•·*>\u2190-\u2bff🚫\ufe0f]+ |•|\d{1,3}[.)] |"
    r"(?:-|\d{1,3}[.)])[^\W\d])",
    "a line break": r"[\v\f\x85\u2028\u2029]",
    "a line between sections": r"^[-=_*]{3,}$",
    "a note": r"\w \(.*\)$|\s(?:#|//|[-–—]|[-=]?>|→)\s|\w: \S",
    "the end of a sentence": r"^(?:and|or) .*\.$",
    "a bias": r"^[-+−]\d|\w\s*(?:=\s*[-+−]?|\s[-+−])\d",
    "several entries": r"\w ?[|;•] ?\w|\w / \w|[^\W\d]/\w+/\w"
    r"|^([^\W\d]+), ?(?!(?i:\1)\b)[^\W\d]+(?:, ?[^\W\d]+)*$",
}


_TITLE = re.compile(
    r"(?i)\b(?:(?:key)?words?|phrases?|terms?|strings?|tokens?|entr(?:y|ies)|\w*list|text|names?"
    r"|column ?\d|avoid|banned)\b|^[0x]$"
)


def note(collector: Collector, *, is_json: bool) -> None:
    phrases, patterns = collector.texts("words"), collector.texts("regex")
    if patterns and not any(re.search(r"\(\?[a-z]*i", pattern) for pattern in patterns):
        collector.warnings.append(
            "Every pattern is case-sensitive. To ignore case, begin each with (?i)."
        )
    if korean := [phrase for phrase in phrases if "가" <= phrase[-1] <= "힣"]:
        remark = "is missed when a Korean particle follows it. Save it as a rule with substrings."
        collector.warnings.append(f"{listed(korean, 3)} {remark}")
    if not is_json and len(phrases) > 1 and all(map(str.isdecimal, phrases)):
        collector.warnings.append(
            f'{listed(phrases, 3)} were read as text. Above token ids, put the line "token id".'
        )
    suspects = [text for text in phrases if not (text.isascii() and text.isalnum())]
    for what, sign in (_ANYWHERE if is_json else _ANYWHERE | _IN_TEXT).items():
        if odd := dict.fromkeys(filter(re.compile(sign).search, paced(suspects, 1024))):
            collector.warnings.append(
                f"Read literally, though it seems to hold {what}: {listed(odd, 3)}."
            )
            suspects = [text for text in suspects if text not in odd]
    titles = [*filter(_TITLE.search, phrases[:-1][:2]), *(t for t in phrases if t.endswith(":"))]
    titles += [text for text in phrases[1:][-1:] if text.lower() in ("total", "sum")]
    if titles and not is_json:
        collector.may_be_title(*dict.fromkeys(titles))
