"""Compiles the rules that are judged on text into a matcher. This needs no vocabulary."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from logitsmith.cache import Cache
from logitsmith.checking.finders.character_bias import CharacterBias, Runs
from logitsmith.checking.finders.character_index import CharacterIndex
from logitsmith.checking.finders.character_rules import CharacterRules
from logitsmith.checking.finders.copies import Copies, Source
from logitsmith.checking.match import Entry
from logitsmith.checking.matcher import Matcher
from logitsmith.errors import RequestError
from logitsmith.pacing import paced
from logitsmith.rules.compiled.forms import with_forms
from logitsmith.rules.rule import DEFAULT_RUN, Rule
from logitsmith.rules.rule_set import RuleSet
from logitsmith.text import characters, folding
from logitsmith.text.utf8 import CODE_POINTS

_CACHE = Cache(128 << 20)


def matcher_for(rules: RuleSet) -> Matcher:
    """Indexes the largest part first, and extends that index by the others. Each step is cached."""
    others: list[Copies | CharacterIndex] = [*map(copies_for, paced(rules.where(_has_copies)))]
    indexed = rules.where(_has_entries)
    indexed = with_forms(indexed.changed(_without_copies) if others else indexed)
    parts = sorted(indexed.parts, key=lambda part: -part.nbytes)
    matcher = Matcher()
    for count, part in enumerate(parts, 1):
        build = partial(matcher.extended, entries_of(part))
        matcher = _CACHE.get(tuple(parts[:count]), build, partial(_index_bytes, part))
    writing = rules.where(_writes_for_characters)
    if writing:
        key = (CharacterIndex, writing.parts)
        build_index = partial(_character_index, writing)
        others.append(_CACHE.get(key, build_index, lambda index: index.nbytes + writing.nbytes))
    return replace(
        matcher,
        characters=character_rules_for(rules),
        others=tuple(others),
        replaces=rules.has(_replaces),
    )


def copies_for(rule: Rule) -> Copies:
    """Returns the index for a rule's `copies` and `copies_of`."""
    if rule.copies_of and rule.messages is None:
        raise RequestError(
            f"{rule.origin}: copies_of needs the messages of a chat, and here there are none. "
            "Give the texts themselves under copies.",
            param=rule.origin,
        )
    run = rule.run or DEFAULT_RUN
    # The entry shows in warnings and errors, so it must not give a protected text away.
    entry = Entry(f"{run} copied words", "copies", False, rule.effect, rule.origin)
    sources = [Source(text, "listed") for text in rule.copies]
    system_messages = set(rule.system_messages)
    for text in rule.messages or ():
        sources.append(Source(text, "system" if text in system_messages else "message"))
    return Copies(sources, run, entry)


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
        effect = rule.effect
        origin = rule.origin
        for selector, texts in (("words", rule.words), ("substrings", rule.substrings)):
            for text in texts:
                exact = rule.exact or folding.needs_exact(text)
                yield number, Entry(text, selector, exact, effect, origin)
        if rule.chars:
            for sequence in characters.sequences(rule.chars):
                yield number, Entry(sequence, "chars", True, effect, origin)
        for pattern in dict.fromkeys(rule.regex):
            yield number, Entry(pattern, "regex", rule.exact, effect, origin)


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


def _character_index(rules: RuleSet) -> CharacterIndex:
    ordered = sorted(rules, key=lambda rule: rule.effect.precedence)
    entries = [Entry("", "chars", True, rule.effect, rule.origin) for rule in ordered]
    return CharacterIndex(entries, map(Rule.code_points, paced(ordered)))


def _without_copies(rule: Rule) -> Rule:
    """Each turn of a chat changes a rule's `messages`. Its words must keep their index."""
    if not _has_copies(rule):
        return rule
    return rule._replace(copies=(), messages=None, system_messages=())


def _index_bytes(part: RuleSet, matcher: Matcher) -> int:
    """Weighs what a part added to a matcher. If it has patterns, theirs is the last index."""
    return 3 * part.nbytes + (matcher.patterns[-1].nbytes if any(r.regex for r in part) else 0)


def _has_entries(rule: Rule) -> bool:
    return bool(rule.words or rule.substrings or rule.regex or rule.chars) and rule.shift < 0


def _replaces(rule: Rule) -> bool:
    return rule.action == "replace"


def _has_characters(rule: Rule) -> bool:
    return rule.on_characters and not rule.writes()


def _writes_for_characters(rule: Rule) -> bool:
    return rule.writes() and rule.on_characters


def _has_copies(rule: Rule) -> bool:
    return bool(rule.copies or rule.copies_of) and rule.shift < 0
