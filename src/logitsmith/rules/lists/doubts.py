"""Warnings for entries that were kept as they stand, though they look like mistakes."""

import re

from logitsmith.pacing import paced
from logitsmith.rules.lists.collector import Collector
from logitsmith.rules.lists.syntax import BULLET, SLASHED

# In these tables, each key says what an entry seems to hold if the pattern beside it is found.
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
    "a note": r"\w \(.*\)$|\s(?:#|//|[-–—]|[-=]?>|→)\s|\w: \S|\w(?:[-=]>|→)\w",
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
# English words that few paragraphs can do without.
_VERY_COMMON_WORD = re.compile(
    "(?i) *(?:a|an|and|are|as|at|be|but|by|for|from|had|has|have|he|her|his|i|if|in|is|it|its|my"
    "|not|of|on|or|she|that|the|their|they|this|to|was|we|were|with|you|your) *"
)


def warn_of_common_words(collector: Collector) -> None:
    """Warns if a list bans or lowers words as common as "the"."""
    common = filter(_VERY_COMMON_WORD.fullmatch, collector.lowered())
    collector.warn(
        "It bans or lowers very common words, which spoils prose: {}. Take them off the list.",
        *common,
    )


def warn_of_doubts(collector: Collector, text: str, *, is_json: bool, has_numbers: bool) -> None:
    """Looks over the entries that were read from a text, and adds the warnings."""
    phrases = collector.texts("words")
    patterns = collector.texts("regex")
    if patterns and not any(re.search(r"\(\?[a-z]*i", pattern) for pattern in patterns):
        collector.warn("Every pattern is case-sensitive. To ignore case, begin each with (?i).")
    if is_json:
        _look_for(collector, _IN_ANY_PHRASE, phrases)
        return
    if len(phrases) > 1 and all(map(str.isdecimal, phrases)):
        collector.warn('{} were read as text. Above token ids, put the line "token id".', *phrases)
    _look_for(collector, _IN_ANY_PHRASE | _IN_A_LINE_PHRASE | _IN_A_LINE, phrases)
    _look_for(collector, _IN_A_LINE_PATTERN | _IN_A_LINE, patterns)
    titles = _possible_titles(text, phrases, patterns, has_numbers)
    collector.warn("Kept as entries: {}. Put # before one that is a title.", *titles)


def _possible_titles(
    text: str, phrases: list[str], patterns: list[str], has_numbers: bool
) -> list[str]:
    """Returns the entries that may be a title, a heading or a footer instead."""
    all_but_last = phrases[:-1]  # a title has entries below it
    titles = [phrase for phrase in all_but_last[:2] if _TITLE.search(phrase)]
    lines = [line.strip(' ,;\t"') for line in text.strip().split("\n")]
    if len(phrases) > 1 and len(lines) > 1:  # a title or a footer stands apart from the rest
        is_first_apart = " " in lines[0] and not lines[1]
        if lines[0] == phrases[0] and (has_numbers or is_first_apart):
            titles.append(lines[0])
        is_last_apart = " " in lines[-1] and not lines[-2]
        if lines[-1] == phrases[-1] and is_last_apart:
            titles.append(lines[-1])
    titles += [phrase for phrase in phrases if phrase.endswith(":")]
    if len(phrases) > 1 and phrases[-1].lower() in ("total", "sum"):
        titles.append(phrases[-1])
    if len(patterns) > 1 and re.fullmatch(r"[\w ,']+:?", patterns[0]):
        titles.append(patterns[0])
    return titles


def _look_for(collector: Collector, signs: dict[str, str], entries: list[str]) -> None:
    """Warns of the first sign that each entry shows."""
    compiled = {what: re.compile(sign) for what, sign in signs.items()}
    not_plain_words = [text for text in entries if not (text.isascii() and text.isalnum())]
    for entry in paced(not_plain_words, 256):
        for what, sign in compiled.items():
            if sign.search(entry):
                collector.warn(f"Read literally, though it seems to hold {what}: {{}}.", entry)
                break
