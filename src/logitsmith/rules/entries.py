"""A rule's words, substrings and patterns, in the form that a matcher indexes."""

from collections.abc import Iterable, Iterator

from logitsmith.checking.match import Entry
from logitsmith.rules.allowing import allowance_of
from logitsmith.rules.rule import Rule
from logitsmith.text import characters, folding


def entries_of(rules: Iterable[Rule]) -> Iterator[tuple[int, Entry]]:
    """Yields what a matcher must look for, each after the number of its rule."""
    for number, rule in enumerate(rules):
        origin = rule.origin
        allowance = allowance_of(rule)
        effect = rule.effect_of("words")
        for text in rule.words:
            exact = rule.exact or folding.needs_exact(text)
            yield number, Entry(text, "words", exact, effect, origin, allowance)
        for text in rule.substrings:
            exact = rule.exact or folding.needs_exact(text)
            effect = rule.effect_of("substrings", text)
            yield number, Entry(text, "substrings", exact, effect, origin, allowance)
        if rule.chars:
            for sequence in characters.sequences(rule.chars):
                yield number, Entry(sequence, "chars", True, rule.effect_of("chars"), origin)
        if rule.regex:
            effect = rule.effect_of("regex")
            for pattern in dict.fromkeys(rule.regex):
                yield number, Entry(pattern, "regex", rule.exact, effect, origin, allowance)
