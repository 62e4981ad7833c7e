"""Checks a finished text against rules, without a model."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from logitsmith.api.parts import Part
from logitsmith.checking.disclosure import shown
from logitsmith.checking.editing.capitals import LOOKBACK, value_for
from logitsmith.checking.finders.character_rules import CharacterRules
from logitsmith.checking.goals.goals import faults_in
from logitsmith.checking.match import Entry, Match, RuleLabel, Scan
from logitsmith.checking.matcher import Matcher
from logitsmith.checking.questions import NeedAnswers
from logitsmith.checking.reach import Reaches
from logitsmith.errors import RequestError
from logitsmith.rules.compiled.goals import goals_as_written
from logitsmith.rules.compiled.text_rules import label_of, matcher_for
from logitsmith.rules.rule import Rule
from logitsmith.rules.rule_set import RuleSet
from logitsmith.rules.selectors.table import SELECTORS


@dataclass(frozen=True, slots=True, order=True)
class Violation:
    """A span of a text that breaks a rule. What the text lacks has an empty span at its end.

    Attributes:
        start: The index of its first character.
        end: The index after its last.
        text: The span itself.
        entry: The word, pattern or character at fault, or what is missing.
        replacement: What a `replace` rule would write there.
    """

    start: int
    end: int
    text: str
    entry: str
    replacement: str | None = field(default=None, compare=False)


def violations(rules: RuleSet, text: str, part: Part = "answer") -> list[Violation]:
    """Returns what is kept out and stands in a part's text, and what it lacks, in order."""
    rules = rules.in_part(part)
    found = dict.fromkeys(_kept_out(rules, text, part))
    if goals := goals_as_written(rules):
        faults = faults_in(text.rstrip(), goals)
        for start, end, _, fault, *_ in faults.excesses:
            found[Violation(start, end, text[start:end], fault.entry)] = None
        for shortfall in faults.shortfalls:
            found[Violation(len(text), len(text), "", shortfall.entry)] = None
    return sorted(found)


def soft_matches(rules: RuleSet, text: str, part: Part = "answer") -> list[tuple[Violation, float]]:
    """Returns the spans that a bias is against, each with the odds at which it would stay."""
    found = _thinned(rules.in_part(part), text, part)
    return sorted((span, entry.effect.keep) for span, entry in found.items())


def spans_with_rules(rules: RuleSet, text: str, part: Part) -> list[tuple[Violation, RuleLabel]]:
    """Returns each span that a rule keeps out or is biased against, in order, with that rule."""
    rules = rules.in_part(part)
    found = _thinned(rules, text, part) | _kept_out(rules, text, part)
    labels = ((span, label_of(rules, found[span], span.text)) for span in sorted(found))
    return [(span, label) for span, label in labels if label]


def _kept_out(rules: RuleSet, text: str, part: Part) -> dict[Violation, Entry]:
    """Of two spans that are equal, that of the rule with precedence stays."""
    found: dict[Violation, Entry] = {}
    matcher = matcher_for(rules.where(Rule.keeps_out))
    _ask_about(matcher, text, part)
    matches = _reached(matcher.banned_in(text, may_ask=False), text, part)
    for match in sorted(_joined(matches), key=lambda match: match.entry.effect.precedence):
        entry = match.entry
        span = text[match.start : match.end]
        before = text[max(match.start - LOOKBACK, 0) : match.start]
        replacement = value_for(entry, span, before) if entry.effect.kind == "replace" else None
        if replacement != span:  # "GitHub" is right under a rule that turns "github" into it
            found.setdefault(
                Violation(match.start, match.end, span, entry.text, replacement), entry
            )
    return found


def _thinned(rules: RuleSet, text: str, part: Part) -> dict[Violation, Entry]:
    """Of two spans that are equal, that of the stronger bias stays."""
    if not rules.has(Rule.thins):
        return {}
    matcher = matcher_for(rules.where(Rule.thins))
    _ask_about(matcher, text, part)
    matches = matcher.scan(text).matches
    if matcher.characters:
        matches += _thinned_characters(matcher.characters, text)
    found: dict[Violation, Entry] = {}
    reached = _joined(_reached(matches, text, part))
    for match in sorted(reached, key=lambda match: match.entry.effect.keep):
        span = Violation(match.start, match.end, text[match.start : match.end], match.entry.text)
        found.setdefault(span, match.entry)
    return found


def check_answered(matches: Iterable[Match]) -> None:
    """Raises if a user's detector has failed, so that the text cannot be judged."""
    for match in matches:
        if match.failure:
            name = shown(match.entry, [match.entry.text])
            raise RequestError(
                f"{match.entry.origin}: the detector {name} failed; the log has the cause.",
                param=match.entry.origin,
                code="detector_failed",
            ) from match.failure


def _ask_about(matcher: Matcher, text: str, part: Part) -> None:
    """Runs the users' tests on the spans that their rules reach."""
    if matcher.asks:
        spans = _reached(matcher.scan_with_questions(text).matches, text, part)
        NeedAnswers([span.question for span in spans if span.question]).wait()
        check_answered(matcher.scan(text).matches)


def _reached(matches: list[Match], text: str, part: Part) -> list[Match]:
    """Returns the matches that stand where their rules act."""
    return Reaches(part).narrowed(text, Scan(len(text), matches)).matches


def _thinned_characters(rules: CharacterRules, text: str) -> Iterator[Match]:
    effects = {character: rules.effect_on(character) for character in set(text)}
    if not any(effects.values()):
        return
    for at, character in enumerate(text):
        if effect := effects[character]:
            yield Match(at, at + 1, Entry(character, "chars", True, effect), certain=True)


def _joined(matches: list[Match]) -> Iterator[Match]:
    """Makes one match of an entry's overlapping ones, where its selector asks for that."""
    growing: dict[Entry, Match] = {}
    for match in matches:
        if not SELECTORS[match.entry.selector].joins_overlaps:
            yield match
            continue
        last = growing.get(match.entry)
        if last and last.start <= match.start < last.end:
            growing[match.entry] = last._replace(end=max(last.end, match.end))
            continue
        if last:
            yield last
        growing[match.entry] = match
    yield from growing.values()
