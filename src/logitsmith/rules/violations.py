"""Checks a finished text against rules, without a model."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from logitsmith.checking.match import Entry, Match
from logitsmith.rules.compiled.forms import with_forms
from logitsmith.rules.compiled.requirements import Requirement
from logitsmith.rules.compiled.text_rules import matcher_for
from logitsmith.rules.rule import Rule
from logitsmith.rules.rule_set import RuleSet


@dataclass(frozen=True, slots=True, order=True)
class Violation:
    """A span of a text that breaks a rule. A required phrase that is missing has an empty span.

    Attributes:
        start: The index of its first character.
        end: The index after its last.
        text: The span itself.
        entry: The word, pattern or character at fault, or the first phrase of a `require`.
        replacement: What a `replace` rule would write there.
    """

    start: int
    end: int
    text: str
    entry: str
    replacement: str | None = field(default=None, compare=False)


def violations(rules: RuleSet, text: str) -> list[Violation]:
    found: dict[Violation, None] = {}  # of two that are equal, the first stays
    matches = matcher_for(rules.where(Rule.keeps_out)).banned_in(text)
    for start, end, entry, _ in sorted(_joined(matches), key=lambda m: m.entry.effect.precedence):
        span = text[start:end]
        replacement = entry.replacement(span) if entry.effect.kind == "replace" else None
        if replacement != span:  # "GitHub" is right under a rule that turns "github" into it
            found[Violation(start, end, span, entry.text, replacement)] = None
    for required in map(Requirement.of, with_forms(rules.where(Rule.requires))):
        if not required.is_met(text):
            found[Violation(len(text), len(text), "", required.phrases[0])] = None
    return sorted(found)


def soft_matches(rules: RuleSet, text: str) -> list[tuple[Violation, float]]:
    """Returns the spans that a bias is against, each with the odds at which it would stay."""
    matcher = matcher_for(rules.where(Rule.thins))
    matches = matcher.scan(text).matches
    on_characters = matcher.characters
    effects = {c: on_characters.effect_on(c) for c in set(text)} if on_characters else {}
    for at, character in enumerate(text if any(effects.values()) else ""):
        if effect := effects[character]:
            matches.append(Match(at, at + 1, Entry(character, "chars", True, effect), True))
    found: dict[Violation, float] = {}
    for start, end, entry, _ in _joined(matches):
        span = Violation(start, end, text[start:end], entry.text)
        found[span] = min(entry.effect.keep, found.get(span, 1.0))
    return sorted(found.items())


def _joined(matches: list[Match]) -> Iterator[Match]:
    """Makes one match of a long copy, in which every word begins a run."""
    copies: dict[Entry, Match] = {}
    for match in matches:
        if match.entry.selector != "copies":
            yield match
        elif (last := copies.get(match.entry)) and last.start <= match.start < last.end:
            copies[match.entry] = last._replace(end=max(last.end, match.end))
        else:
            yield from [last] if last else ()
            copies[match.entry] = match
    yield from copies.values()
