"""`require`: the answer has one of the rule's matches, anywhere or `at` one of its ends."""

import math
from collections.abc import Iterable
from functools import partial

from logitsmith.api.parts import PARTS
from logitsmith.checking.disclosure import shown
from logitsmith.checking.goals.bounds import Bounds
from logitsmith.checking.goals.edges import Beginning, Closing
from logitsmith.checking.goals.goal import Debt, GoalFactory
from logitsmith.checking.goals.matches import RequiredPattern
from logitsmith.checking.goals.phrase import PhraseGoal
from logitsmith.checking.match import Entry
from logitsmith.checking.matcher import Matcher
from logitsmith.errors import RequestError
from logitsmith.pacing import paced
from logitsmith.rules.actions.action import Action, GoalKind, Matchers, entry_of
from logitsmith.rules.kept_out import (
    ANYWHERE,
    AS_WORDS,
    Surroundings,
    conflict_error,
    forbidding_entry,
)
from logitsmith.rules.options import one_of
from logitsmith.rules.rule import Rule
from logitsmith.text import characters

_AT = one_of("at", ("start", "end"))


def _compile(rule: Rule, matchers: Matchers) -> GoalFactory:
    if rule.option("at"):  # an answer's ends are judged without their whitespace
        rule = rule._replace(substrings=tuple(text.strip() for text in rule.substrings))
    debt = debt_of(rule, matchers)
    entry = entry_of(rule, (*debt.phrases, *debt.patterns)[0])
    if at := rule.option("at"):
        return partial(Beginning if at == "start" else Closing, debt, entry)
    if debt.patterns:
        return partial(RequiredPattern, debt, Bounds(entry.text, 1, math.inf, None, entry))
    return partial(PhraseGoal, debt)


def _check(rule: Rule) -> None:
    if rule.option("at") and any(map(str.isspace, rule.substrings)):
        raise RequestError("whitespace at an answer's ends does not count. Require some text.")


def _note(rule: Rule) -> str:
    verb = {"start": "begins with", "end": "ends with", None: "has"}[rule.option("at")]
    return f"The answer {verb} one of its matches."


REQUIRE = Action(
    "require",
    "requires",
    selectors=("words", "substrings", "regex"),
    options=(_AT,),
    check=_check,
    goal=GoalKind(
        _compile,
        export_loss="A bias cannot make sure of a phrase.",
        why_unmaskable="a processor cannot write a required phrase. Boost it with add",
        note=_note,
        needs_free_text=lambda rule: bool(rule.option("at")),
    ),
)


def debt_of(rule: Rule, matchers: Matchers, *, is_owed: bool = True) -> Debt:
    """Returns what a rule selects. If that `is_owed`, it must have a text that can be written."""
    matcher = matchers.of(rule._replace(action="ban", scope=PARTS, options=()))
    if is_owed and (rule.words or rule.substrings):
        rule = without_phrases_kept_out(rule, matchers.kept_out)
    phrases = (*rule.words, *rule.substrings, *characters.singles(rule.chars))
    return Debt(phrases, matcher, rule.origin, rule.from_server, rule.regex)


def without_phrases_kept_out(rule: Rule, kept_out: Matcher) -> Rule:
    """Returns the rule with the phrases that can be written, or raises if it has nothing left."""
    word_causes = _causes(rule.words, AS_WORDS, kept_out, exact=rule.exact)
    substring_causes = _causes(rule.substrings, ANYWHERE, kept_out, exact=rule.exact)
    words = tuple(text for text, cause in word_causes.items() if not cause)
    substrings = tuple(text for text, cause in substring_causes.items() if not cause)
    if not (words or substrings or rule.regex):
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
