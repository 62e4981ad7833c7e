"""Warnings for entries that were kept as they stand, though they look like something else."""

import re

from logitsmith.pacing import paced
from logitsmith.rules.lists.collector import Collector
from logitsmith.rules.lists.syntax import BULLET, SLASHED

_IN_ANY_PHRASE = {
    "a pattern or an escape": r"^\^|\w\*|\[\w+\]\w|\w\?\w|\w\(\w{1,3}\)|\\|[\x00-\x08\x1b]"
    rf"|^{SLASHED}$",
    "HTML": r"\w</\w+>|&(?:nbsp|amp|quot|#\d+);",
    "a tokenizer's mark for a space": r"^[Ġ▁]",
    "text that was decoded wrongly": r"â€|[ÂÃ][\x80-\xbf]|\ufffd",
}
# These signs mean nothing in JSON, which says where an entry begins and ends.
_IN_A_LINE = {
    "a bullet": rf"^(?:{BULLET}|[^\w\s]+\s|\(?(?:\d{{1,3}}|[A-Za-z]|[ivxIVX]+)[.)]\s"
    r"|(?:-|\d{1,3}[.)])[^\W\d])",
    "a note": r"\w \(.*\)$|\s(?:#|//|[-–—]|[-=]?>|→)\s|\w: \S",
}
_IN_A_LINE_PHRASE = {
    "quotes or brackets": r"""^["“`].|.["”`]$|^(['_]|~~).+\1$|" "|^\[\[.+\]\]$|^\{.+\}$|"""
    r"""^[\[{(][^\]})]*$|^[^\[{(]*\w[\]})]$""",
    "a line break": r"[\n\v\f\x85\u2028\u2029]",
    "a line between sections": r"^[-=_*|+:]{3,}$",
    "the end of a sentence": r"^(?:and|or) .*\.$",
    "a bias": r"^[,;]?[-+−]\d|\w\s*(?:=\s*[-+−]?|\s[-+−])\d|[^\W\d],\d",
    "several entries": r"\w ?[|;•] ?\w|\w / \w|[^\W\d]/\w+/\w|\w \w+, [^,]+, "
    r"|^([^\W\d]+), ?(?!(?i:\1)\b)[^\W\d]+(?:, ?[^\W\d]+)*$",
}
_IN_A_LINE_PATTERN = {
    "quotes or slashes": rf"""^`.+`$|^(?:r?["'].+["']|{SLASHED})(?:[\s,;]|$)""",
    "a separator or a number after it": r"\t|[,;] ?(?:[-+]?[\d.]+)?$|\s-\d+$",
}
_TITLE = re.compile(
    r"(?i)\b(?:(?:key)?words?|phrases?|terms?|strings?|tokens?|entr(?:y|ies)|\w*list|text|names?"
    r"|column ?\d|avoid|banned|preferred|count)\b"
    r"|^(?:[0x]|old|from|find|wrong|incorrect|original|before)$"
)


def note(collector: Collector, text: str, *, is_json: bool, has_numbers: bool) -> None:
    phrases, patterns = collector.texts("words"), collector.texts("regex")
    if patterns and not any(re.search(r"\(\?[a-z]*i", pattern) for pattern in patterns):
        collector.warn("Every pattern is case-sensitive. To ignore case, begin each with (?i).")
    if is_json:
        _look_for(collector, _IN_ANY_PHRASE, phrases)
        return
    if len(phrases) > 1 and all(map(str.isdecimal, phrases)):
        collector.warn('{} were read as text. Above token ids, put the line "token id".', *phrases)
    _look_for(collector, _IN_ANY_PHRASE | _IN_A_LINE_PHRASE | _IN_A_LINE, phrases)
    _look_for(collector, _IN_A_LINE_PATTERN | _IN_A_LINE, patterns)
    titles = [phrase for phrase in phrases[:-1][:2] if _TITLE.search(phrase)]
    lines = [line.strip(' ,;\t"') for line in text.strip().split("\n")]
    if phrases[1:] and lines[1:]:  # a title or a footer stands apart from the rest
        if lines[0] == phrases[0] and (has_numbers or (" " in lines[0] and not lines[1])):
            titles.append(lines[0])
        if lines[-1] == phrases[-1] and " " in lines[-1] and not lines[-2]:
            titles.append(lines[-1])
    titles += [phrase for phrase in phrases if phrase.endswith(":")]
    titles += [phrase for phrase in phrases[1:][-1:] if phrase.lower() in ("total", "sum")]
    titles += [pattern for pattern in patterns[:-1][:1] if re.fullmatch(r"[\w ,']+:?", pattern)]
    collector.warn("Kept as entries: {}. Put # before one that is a title.", *titles)


def _look_for(collector: Collector, signs: dict[str, str], entries: list[str]) -> None:
    """Warns of the first sign that each entry shows."""
    searches = [(what, re.compile(sign).search) for what, sign in signs.items()]
    for entry in paced([text for text in entries if not (text.isascii() and text.isalnum())], 256):
        if what := next((what for what, search in searches if search(entry)), None):
            collector.warn(f"Read literally, though it seems to hold {what}: {{}}.", entry)
