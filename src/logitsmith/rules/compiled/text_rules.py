"""Compiles the rules that are judged on text into a matcher. This needs no vocabulary."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from logitsmith.cache import Cache
from logitsmith.matching import characters, folding
from logitsmith.matching.character_bias import CharacterBias, Runs
from logitsmith.matching.character_rules import CharacterRules
from logitsmith.matching.match import Effect, Entry
from logitsmith.matching.matcher import Matcher
from logitsmith.pacing import paced
from logitsmith.rules.rule import Rule
from logitsmith.rules.rule_set import RuleSet
from logitsmith.utf8 import CODE_POINTS

_CACHE = Cache(128 << 20)


def matcher_for(rules: RuleSet) -> Matcher:
    """Indexes the largest part first, and extends that index by the others. Each step is cached."""
    parts = sorted(rules.where(_has_entries).parts, key=lambda part: -part.nbytes)
    matcher = Matcher()
    for count, part in enumerate(parts, 1):
        build = partial(matcher.extended, entries_of(part))
        matcher = _CACHE.get(tuple(parts[:count]), build, partial(_index_bytes, part))
    return replace(matcher, characters=character_rules_for(rules))


def character_rules_for(rules: RuleSet) -> CharacterRules:
    chosen = rules.where(_has_characters)
    return _CACHE.get(
        (CharacterRules, chosen.parts),
        lambda: _character_rules(chosen),
        lambda summed: 2 * CODE_POINTS + chosen.nbytes + (summed.bias.nbytes if summed.bias else 0),
    )


def entries_of(rules: Iterable[Rule]) -> Iterator[tuple[int, Entry]]:
    """Yields what a matcher must look for, each after the number of its rule."""
    for number, rule in enumerate(rules):
        effect, origin = Effect.keeping(math.exp(rule.shift)), rule.origin
        for selector, texts in (("words", rule.words), ("substrings", rule.substrings)):
            for text in texts:
                exact = rule.exact or folding.needs_exact(text)
                yield number, Entry(text, selector, exact, effect, origin)
        for sequence in characters.sequences(rule.chars) if rule.chars else ():
            yield number, Entry(sequence, "chars", True, effect, origin)
        for pattern in dict.fromkeys(rule.regex):
            yield number, Entry(pattern, "regex", True, effect, origin)


def _character_rules(rules: RuleSet) -> CharacterRules:
    allowed = surely = None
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


def _index_bytes(part: RuleSet, matcher: Matcher) -> int:
    return 3 * part.nbytes + sum(
        index.nbytes for index in matcher.patterns[-1:] if any(r.regex for r in part)
    )


def _has_entries(rule: Rule) -> bool:
    return bool(rule.on_phrases or rule.chars) and rule.shift < 0


def _has_characters(rule: Rule) -> bool:
    return rule.on_characters
