"""Closes the gap that a deleted text leaves: its space, its capital, and marks that it strands."""

import re

from logitsmith.checking.editing.capitals import begins_sentence, with_capital_passed_on

_PAIRS = {"*": "*", "_": "_", "~": "~", "(": ")"}
_EMOJI_GLUE = "\u200d\ufe0f"  # invisible; they join a picture to the next, or give it colour
_UNBROKEN_SPACES = ("\u00a0", "\u202f")
_BEFORE_NO_WORD = re.compile(r"""[,.;:!?…)\]”»]+(?![^\W_])|\\?["'’](?![^\W_])|\s|\Z""")
_ENDS_CLAUSE = re.compile(r"""[.;:!?…)\]”»]|\\?"(?![^\W_])|\Z""")
_SENTENCE_MARK = re.compile(r"[.!?…]+ +(?=\S)|[,;:](?: +|\Z)| *[—–] *")
_AFTER_OPENING = re.compile(r"""(?:(?<!\S)[*_~`"']+|[“‘(\[—–])\Z""")
_LAST_WORD = re.compile(r"[^\W_]*(?=\W*\Z)")
_FIRST_WORD = re.compile(r"\W*([^\W_]*)")
# English words that no comma follows, and those with which a clause goes on after one.
_BINDS_NEXT_WORD = re.compile(
    r"(?i)an?|the|and|but|or|that|is|are|was|were|be|been|ha[sd]|have|can|could|will|would|"
    r"should|may|might|must|do|does|did|i|he|she|we|they|of|to"
)
_BEGINS_CLAUSE = re.compile(
    r"(?i)an?|the|and|but|or|so|yet|i|he|she|it|we|you|they|there|this|which|who|though|as"
)
_ASIDE = re.compile(r"(?i)\w+ly|however|though|indeed|perhaps|therefore|too|(?:of|in|for|to) .+")


def closed_gap(earlier: str, lead: str, matched: str, after: str) -> tuple[str, str]:
    """Returns `lead` and `after` as they must be once the match between them has gone.

    Args:
        earlier: The text before the lead, which cannot change.
        lead: The comma or article, the spaces and the opening marks before the match.
        matched: The text that is deleted.
        after: The text since.
    """
    while lead[-1:] in _PAIRS and after.startswith(_PAIRS[lead[-1]]):
        lead = lead[:-1]
        after = after[1:]
    before = earlier + lead
    has_word = any(map(str.isalnum, matched))
    if not has_word:
        after = after.lstrip(_EMOJI_GLUE)
    if has_word and after.startswith(_UNBROKEN_SPACES):  # it only held the deleted word in place
        after = f" {after[1:]}"
    if before.endswith(_UNBROKEN_SPACES):
        after = after.removeprefix(" ")
    if has_word and not before[-1:].isalnum() and re.match(r"-\w", after):
        after = after[1:]
    is_capitalised = next(filter(str.isalpha, matched), "").isupper()
    begins_line = not before.rpartition("\n")[2].strip()
    is_first = begins_sentence(before) or before.rstrip().endswith(":")
    if begins_line or (is_capitalised and is_first):
        after = _without_stranded_mark(after, has_word=has_word)
        if _BEFORE_NO_WORD.match(after) and not begins_line:
            lead = lead.rstrip(" ")
        return lead, with_capital_passed_on(after) if is_capitalised else after
    if has_word:
        lead, after = _without_stranded_comma(earlier, lead, matched, after)
    if _AFTER_OPENING.search(before[-8:]):
        return lead, after.lstrip(" ")
    if _BEFORE_NO_WORD.match(after):
        lead = lead.rstrip(" ")
    return lead, after


def _without_stranded_mark(after: str, *, has_word: bool) -> str:
    """Takes out what stood between a sentence's deleted first words and its next."""
    mark = _SENTENCE_MARK.match(after) if has_word else None
    return after[mark.end() :] if mark else after.lstrip(", ")


def _without_stranded_comma(earlier: str, lead: str, matched: str, after: str) -> tuple[str, str]:
    """A comma goes if it only set the deleted words off, and stays if it parts two clauses."""
    follows_comma = lead.startswith(",")
    if not after.startswith(","):
        is_stranded = follows_comma and _ENDS_CLAUSE.match(after)
        return lead[1:] if is_stranded else lead, after
    rest = after[1:]
    previous = _LAST_WORD.search((earlier + lead)[-32:])
    following = _FIRST_WORD.match(rest)
    next_word = following[1] if following else ""
    is_bound = bool(previous and _BINDS_NEXT_WORD.fullmatch(previous[0]))
    if not rest.startswith(" "):  # as before a closing quote
        return lead.removeprefix(","), after
    if not follows_comma:
        is_repeated = next_word.lower() == matched.lower()
        return lead, rest if is_bound or is_repeated else after
    is_aside = _ASIDE.fullmatch(matched) and not _BEGINS_CLAUSE.fullmatch(next_word)
    return lead[1:], rest if is_bound or is_aside else after
