"""Compiles the rules that are judged on text into a matcher. This needs no vocabulary."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from logitsmith.arrays import Mask
from logitsmith.cache import Cache
from logitsmith.checking.allowances import Sparing
from logitsmith.checking.finders.character_bias import CharacterBias, Runs
from logitsmith.checking.finders.character_index import CharacterIndex
from logitsmith.checking.finders.character_rules import CharacterRules
from logitsmith.checking.finders.finder import Finder
from logitsmith.checking.match import Entry, Reach, RuleLabel
from logitsmith.checking.matcher import Matcher
from logitsmith.errors import RequestError
from logitsmith.pacing import paced
from logitsmith.rules.actions.table import is_goal
from logitsmith.rules.allowing import allowance_of, allowed_messages, allowed_roles, has_exceptions
from logitsmith.rules.compiled.forms import with_forms
from logitsmith.rules.entries import entries_of
from logitsmith.rules.rule import Rule
from logitsmith.rules.rule_set import RuleSet
from logitsmith.rules.selectors.table import finder_selectors_of
from logitsmith.text import characters
from logitsmith.text.utf8 import CODE_POINTS

_CACHE = Cache(128 << 20)


def matcher_for(rules: RuleSet) -> Matcher:
    """Returns the finders for all that the rules are against."""
    others: list[Finder] = []
    for rule in paced(rules.where(_has_own_finders)):
        others += _own_finders(rule)
    indexed = rules.where(_has_entries)
    sparings = _sparings(rules.where(has_exceptions))
    if others or sparings:
        indexed = indexed.changed(_without_selections)
    matcher = _indexed(with_forms(indexed))
    others += _character_indexes(rules.where(_finds_characters))
    return replace(
        matcher,
        characters=character_rules_for(rules),
        others=tuple(others),
        replaces=rules.has(Rule.replaces),
        sparings=sparings,
        asks=any(finder.asks for finder in others),
    )


def character_rules_for(rules: RuleSet) -> CharacterRules:
    """Returns the sum of the bans, allow-lists and biases on characters."""
    chosen = rules.where(_has_characters)
    return _CACHE.get(
        (CharacterRules, chosen.parts),
        lambda: _character_rules(chosen),
        lambda summed: 2 * CODE_POINTS + chosen.nbytes + (summed.bias.nbytes if summed.bias else 0),
    )


def label_of(rules: RuleSet, entry: Entry, matched: str) -> RuleLabel | None:
    """Returns which of the rules a match belongs to, or None if it is no rule's.

    Rules on characters are compiled into one sum, so theirs is found by the character.
    """
    if entry.effect.rule or not entry.is_character:
        return entry.effect.rule
    against = rules.where(_is_against_characters)
    for index in _character_indexes(against):
        for match in index.scan(matched, 0).matches:
            return match.entry.effect.rule
    return against[0].label if against else None  # as for a byte that is no character yet


def _indexed(rules: RuleSet) -> Matcher:
    """Indexes the largest part first, and extends that index by the others. Each step is cached."""
    parts = sorted(rules.parts, key=lambda part: -part.nbytes)
    matcher = Matcher()
    for count, part in enumerate(parts, 1):
        build = partial(matcher.extended, entries_of(part))
        matcher = _CACHE.get(tuple(parts[:count]), build, partial(_index_bytes, part))
    return matcher


def _own_finders(rule: Rule) -> Iterator[Finder]:
    """Yields the finders of those selectors that share no index with other rules."""
    for selector in finder_selectors_of(rule):
        if rule.messages is None and selector.roles_read(rule):
            raise _no_chat_error(rule, selector.name, selector.stand_in)
        yield from selector.finders(rule)


def _sparings(rules: RuleSet) -> tuple[Sparing, ...]:
    """Returns what applies the exceptions of some rules to their phrases and patterns."""
    sparings = {}
    for rule in paced(rules):
        if rule.messages is None and allowed_roles(rule):
            raise _no_chat_error(rule, "allow_from", "allow")
        allowance = allowance_of(rule)
        if allowance and allowance not in sparings and _has_entries(rule):
            sparings[allowance] = Sparing(allowance, allowed_messages(rule))
    return tuple(sparings.values())


def _no_chat_error(rule: Rule, field: str, stand_in: str) -> RequestError:
    return RequestError(
        f"{rule.origin}: {field} needs the messages of a chat, and here there are none. Give the "
        f"texts themselves under {stand_in}.",
        param=rule.origin,
    )


def _character_rules(rules: RuleSet) -> CharacterRules:
    allowed = None
    surely = None
    biases = []
    for rule in paced(rules):
        chosen = rule.code_points()
        if not rule.restricts():
            biases.append(Runs.of(rule.shift, chosen))
            continue
        left = chosen if rule.action == "only" else ~chosen
        surely = left & (characters.assigned() if surely is None else surely)
        if rule.action == "ban" or not rule.on_tokens:
            allowed = left if allowed is None else left & allowed
    return CharacterRules(allowed, surely, CharacterBias(biases) if biases else None)


def _character_indexes(rules: RuleSet) -> list[CharacterIndex]:
    """Returns an index for each reach, since a character has only one entry in each."""

    def build() -> list[CharacterIndex]:
        by_reach = defaultdict[Reach | None, list[Rule]](list)
        for rule in sorted(rules, key=lambda rule: rule.effect.precedence):
            by_reach[rule.effect_of("chars").reach].append(rule)
        return list(map(_character_index, by_reach.values()))

    def size(indexes: list[CharacterIndex]) -> int:
        return sum(index.nbytes for index in indexes) + rules.nbytes

    return _CACHE.get((CharacterIndex, rules.parts), build, size) if rules else []


def _character_index(rules: list[Rule]) -> CharacterIndex:
    entries = [Entry("", "chars", True, rule.effect_of("chars"), rule.origin) for rule in rules]
    return CharacterIndex(entries, map(_unwanted_code_points, paced(rules)))


def _unwanted_code_points(rule: Rule) -> Mask:
    return ~rule.code_points() if rule.action == "only" else rule.code_points()


def _without_selections(rule: Rule) -> Rule:
    """Each turn of a chat changes a rule's `messages`. Its words must keep their index."""
    is_plain = not rule.selections and rule.messages is None
    return rule if is_plain else rule._replace(selections=(), messages=None)


def _index_bytes(part: RuleSet, matcher: Matcher) -> int:
    """Weighs what a part added to a matcher. If it has patterns, theirs is the last index."""
    nbytes = 3 * part.nbytes
    if any(rule.regex for rule in part):
        nbytes += matcher.patterns[-1].nbytes
    return nbytes


def _has_entries(rule: Rule) -> bool:
    return bool(rule.words or rule.substrings or rule.regex or rule.chars) and rule.shift < 0


def _has_characters(rule: Rule) -> bool:
    return rule.on_characters and not (_finds_characters(rule) or is_goal(rule))


def _is_against_characters(rule: Rule) -> bool:
    return _has_characters(rule) and (rule.restricts() or rule.thins())


def _finds_characters(rule: Rule) -> bool:
    """Whether a rule's characters must be found in the text, since no mask on logits will do."""
    return rule.on_characters and (rule.writes() or rule.names_kinds)


def _has_own_finders(rule: Rule) -> bool:
    return bool(rule.selections) and rule.shift < 0
