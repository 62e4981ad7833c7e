"""Compiles the `require` rules. This needs no vocabulary."""

from typing import NamedTuple

from logitsmith.checking.matcher import Matcher
from logitsmith.rules.entries import entries_of
from logitsmith.rules.rule import Rule


class Requirement(NamedTuple):
    """One of some phrases must be in the answer.

    Attributes:
        phrases: The rule's words and substrings as they were written, with the words' forms.
        matcher: Finds any of them, as if they were banned.
        origin: The field or file to blame.
        from_server: Whether the rule is the operator's.
    """

    phrases: tuple[str, ...]
    matcher: Matcher
    origin: str
    from_server: bool

    @staticmethod
    def of(rule: Rule) -> "Requirement":
        matcher = Matcher().extended(entries_of([rule._replace(action="ban")]))
        return Requirement(rule.words + rule.substrings, matcher, rule.origin, rule.from_server)

    def is_met(self, answer: str) -> bool:
        """Whether a finished answer has one of the phrases."""
        return bool(self.matcher.scan(answer).matches)
