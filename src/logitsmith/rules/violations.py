"""Checks a finished text against rules, without a model."""

from dataclasses import dataclass

from logitsmith.rules.compiled.text_rules import matcher_for
from logitsmith.rules.rule import Rule
from logitsmith.rules.rule_set import RuleSet


@dataclass(frozen=True, slots=True, order=True)
class Violation:
    """A span of a text that breaks a rule.

    Attributes:
        start: The index of its first character.
        end: The index after its last.
        text: The span itself.
        entry: The word, pattern or character at fault.
    """

    start: int
    end: int
    text: str
    entry: str


def violations(rules: RuleSet, text: str) -> list[Violation]:
    matches = matcher_for(rules.where(Rule.restricts)).banned_in(text)
    return sorted({Violation(m.start, m.end, text[m.start : m.end], m.entry.text) for m in matches})
