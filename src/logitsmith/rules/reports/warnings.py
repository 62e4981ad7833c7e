"""Where a rule probably does not do what its author meant."""

import re
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from logitsmith.arrays import Mask
from logitsmith.errors import Notice, listed, quote
from logitsmith.matching import characters
from logitsmith.pacing import paced
from logitsmith.rules.compiled.constraints import Controls
from logitsmith.rules.rule import Rule
from logitsmith.vocab.table import TokenTable

_MOST_WARNINGS = 16
_MOST_CHECKED = 200  # phrases of one rule
_MOST_TYPED = 16


class _Slip(NamedTuple):
    selectors: tuple[str, ...]
    syntax: str
    remark: str
    applies: Callable[[Rule], object] = lambda rule: True


_LITERAL = "is taken literally."
_SLIPS = (
    _Slip(
        ("words", "substrings"),
        r'[^\W\d][,\n][^\W\d]|^(\w+), (?!\1$)\w+(?:, \w+)*$|^\[".*"\]$',
        f"{_LITERAL} If it is several entries, give each on its own.",
    ),
    _Slip(
        ("substrings",),
        r"\A *[\n\t]\s*\S|\S *[\n\t]\s*\Z",
        'matches any whitespace there, a space too. A rule with "exact": true does not.',
        lambda rule: not rule.exact and rule.shift < 0,
    ),
    _Slip(("words",), r"^\w+\*$", f"{_LITERAL} There are no wildcards; use substrings or regex."),
    _Slip(("regex",), r"^/.+/[a-z]*$", f"{_LITERAL} Leave out the slashes; write flags as (?i)."),
    _Slip(("regex",), "\b", "holds a backspace. In JSON, write a word edge as \\\\b."),
    _Slip(("chars",), r"a-z|A-Z|0-9", f"{_LITERAL} There are no ranges; use classes or regex."),
    _Slip(("chars",), r"\\[nrtux]", f"{_LITERAL} There are no escapes; give the character itself."),
    _Slip(
        ("chars",),
        r"\S,? \S|([ -~]).*\1",
        "selects each of its characters, spaces and commas too. For a text, use substrings.",
        lambda rule: rule.shift < 0,
    ),
)


def warnings_for(controls: Controls, speakable: Mask) -> list[Notice]:
    """The notes that mean that a control has no effect, which a reply must not keep quiet."""
    sayable = controls.allowed & speakable
    notices = (
        Notice(code, origin := controls.rules[index].origin, f"{origin}: {message}")
        for index in paced(controls.on_tokens)
        for code, message in without_effect(controls, index, sayable)
    )
    slips = (
        Notice("read_literally", rule.origin, f"{rule.origin}: {message}")
        for rule in controls.rules[-_MOST_WARNINGS:]  # the request's own come last
        for message in taken_literally(rule)
    )
    return list(islice(chain(notices, slips), _MOST_WARNINGS))


def taken_literally(rule: Rule) -> Iterator[str]:
    """Entries in another tool's syntax. Only in short lists, which were probably just typed."""
    for selectors, syntax, remark, applies in _SLIPS:
        entries = [getattr(rule, name) for name in selectors]
        if 0 < sum(map(len, entries)) <= _MOST_TYPED and applies(rule):
            short = (text for text in chain(*entries) if len(text) < 1000)
            if odd := [text for text in short if re.search(syntax, text)]:
                yield f"{listed(odd, 3)} {remark}"


def without_effect(controls: Controls, index: int, allowed: Mask) -> Iterator[tuple[str, str]]:
    rule, ids = controls.rules[index], controls.selected[index]
    if (rule.token_regex or rule.where) and not len(ids):
        yield "selects_nothing", "It selects no token of this model."
    if rule.action == "only" and (clusters := characters.clusters(rule.chars)):
        yield "cluster_parts", f"The code points of {listed(clusters)} are also allowed singly."
    if rule.action == "ban" or rule.shift < 0:
        return
    if rule.shift > 0 and (split := _in_bytes(rule, controls.vocabulary)):
        message = f"{listed(split)} is several tokens, of which it raises only the last."
        yield "last_byte_only", f"{message} Use substrings to raise them all."
    if (rule.on_tokens or rule.on_characters) and len(ids):
        dead = ids[~(allowed[ids] & controls.gate.sound[ids])]
        named = not (rule.token_regex or rule.where or rule.on_characters or len(ids) > 1000)
        if len(dead) == len(ids) or (len(dead) and named):
            texts = listed(controls.vocabulary[token].text for token in dead.tolist())
            yield "overridden", f"A ban overrides it for {texts}."
    if banned := _banned_texts(controls, rule):
        yield "overridden", f"A ban on the text overrides it for {listed(banned)}."


def likely_mistakes(controls: Controls, index: int) -> Iterator[str]:
    """Notes for `explain` alone: the rule works, but may reach further than intended."""
    rule, vocabulary = controls.rules[index], controls.vocabulary
    for text in paced(rule.pieces[:_MOST_CHECKED]):
        if len(ids := vocabulary.encode(text)) > 1:
            # BPE numbers its tokens in the order of their frequency.
            common = [vocabulary[i].text for i in ids if i < len(vocabulary) // 4]
            if common := [piece for piece in common if piece.strip().isalpha()]:
                yield (
                    f"{quote(text)} includes {listed(common)}, common in other words too. "
                    "Use words to affect only this text."
                )
    if rule.action == "ban" and (rule.tokens or rule.pieces):
        yield "The model can spell the same text with other tokens. Use words to ban the text."
    if rule.shift < 0 and (short := [text for text in rule.substrings if _is_short_word(text)]):
        yield f"{listed(short)} also matches inside longer words. Use words to spare those."
    if rule.action != "ban" and rule.shift < 0 and (banned := _banned_texts(controls, rule)):
        yield f"A ban overrides it for {listed(banned)}."


def _banned_texts(controls: Controls, rule: Rule) -> list[str]:
    def is_banned(text: str) -> bool:
        scans = (phrases.scan(text, 0) for phrases in controls.matcher.phrases)
        return not all(map(controls.gate.allows, text)) or any(
            not match.entry.keep for scan in scans for match in scan.matches
        )

    named = np.array(rule.ids[:_MOST_CHECKED], np.intp)
    texts = [controls.vocabulary[i].text for i in named[controls.gate.between_characters[named]]]
    texts += rule.words + rule.substrings
    texts += characters.singles(rule.chars) if rule.action != "only" else []
    texts += [text for text in rule.tokens if all(map(controls.gate.allows, text))]
    ends = {controls.vocabulary[token].text for token in controls.vocabulary.end_ids}
    return [text for text in texts[:_MOST_CHECKED] if text not in ends and is_banned(text)]


def _in_bytes(rule: Rule, vocabulary: TokenTable) -> list[str]:
    """The characters of a short `chars` that have no token, with or without a space."""
    typed = characters.singles(rule.chars) if sum(map(len, rule.chars)) <= _MOST_TYPED else []
    return [c for c in typed if not any(vocabulary.ids_of(s.encode()) for s in (c, f" {c}"))]


def _is_short_word(text: str) -> bool:
    return len(text) <= 4 and text.isascii() and text.isalpha()
