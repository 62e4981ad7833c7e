"""Checks a finished text against rules, without a model."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from logitsmith.matching import characters
from logitsmith.matching.matcher import matcher_for
from logitsmith.rules.rule import Rule


@dataclass(frozen=True, slots=True, order=True)
class Violation:
    """`text` is `checked[start:end]`. `entry` is the word, pattern or character at fault."""

    start: int
    end: int
    text: str
    entry: str


def violations(rules: tuple[Rule, ...], text: str) -> list[Violation]:
    bans = tuple(rule for rule in rules if rule.action == "ban")
    found = {
        Violation(match.start, match.end, text[match.start : match.end], match.entry.text)
        for match in matcher_for(bans).scan(text).matches
    }
    return sorted({*found, *_banned_characters(rules, text)})


def _banned_characters(rules: tuple[Rule, ...], text: str) -> Iterator[Violation]:
    codes = characters.code_points(text)
    banned = np.zeros(len(codes), np.bool_)
    for rule in rules:
        if rule.on_characters and rule.action == "ban":
            banned |= rule.code_points()[codes]
        elif rule.on_characters and rule.action == "only" and not rule.on_tokens:
            banned |= ~rule.code_points()[codes]
    for at in np.flatnonzero(banned).tolist():
        yield Violation(at, at + 1, text[at], text[at])
