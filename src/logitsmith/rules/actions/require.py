"""`require`: the answer has one of the rule's phrases."""

from collections.abc import Iterable
from functools import partial

from logitsmith.checking.disclosure import shown
from logitsmith.checking.goals.goal import Debt, GoalFactory
from logitsmith.checking.goals.phrase import PhraseGoal
from logitsmith.checking.match import Entry
from logitsmith.checking.matcher import Matcher
from logitsmith.pacing import paced
from logitsmith.rules.actions.action import Action, GoalKind
from logitsmith.rules.entries import entries_of
from logitsmith.rules.kept_out import (
    ANYWHERE,
    AS_WORDS,
    Surroundings,
    conflict_error,
    forbidding_entry,
)
from logitsmith.rules.rule import Rule


def _compile(rule: Rule, kept_out: Matcher) -> GoalFactory:
    possible = without_phrases_kept_out(rule, kept_out)
    matcher = Matcher().extended(entries_of([possible._replace(action="ban")]))
    debt = Debt(possible.words + possible.substrings, matcher, rule.origin, rule.from_server)
    return partial(PhraseGoal, debt)


REQUIRE = Action(
    "require",
    "requires",
    selectors=("words", "substrings"),
    goal=GoalKind(
        _compile,
        export_loss="A bias cannot make sure of a phrase.",
        why_unmaskable="a processor cannot write a required phrase. Boost it with add",
    ),
)


def without_phrases_kept_out(rule: Rule, kept_out: Matcher) -> Rule:
    """Returns the rule with the phrases that can be written, or raises if there are none."""
    word_causes = _causes(rule.words, AS_WORDS, kept_out, exact=rule.exact)
    substring_causes = _causes(rule.substrings, ANYWHERE, kept_out, exact=rule.exact)
    words = tuple(text for text, cause in word_causes.items() if not cause)
    substrings = tuple(text for text, cause in substring_causes.items() if not cause)
    if not (words or substrings):
        first_cause = next(filter(None, [*word_causes.values(), *substring_causes.values()]))
        phrases = shown(rule, rule.words + rule.substrings)
        raise conflict_error(rule, f"the required {phrases}", first_cause)
    return rule._replace(words=words, substrings=substrings)


def _causes(
    texts: Iterable[str], surroundings: Surroundings, kept_out: Matcher, *, exact: bool
) -> dict[str, Entry | None]:
    """Returns for each text the entry that keeps it out, if any does."""
    causes = {}
    for text in paced(texts, 16):
        spellings = [text] if exact else _in_each_case(text)
        causes[text] = forbidding_entry(kept_out, spellings, surroundings)
    return causes


def _in_each_case(text: str) -> list[str]:
    return list(dict.fromkeys((text, text.lower(), text.capitalize(), text.upper())))
