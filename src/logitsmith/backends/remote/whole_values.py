"""Finds matches in a value of an upstream's that has come whole, such as a title or a code."""

import json
import re

from logitsmith.rules.compiled.text_rules import matcher_for
from logitsmith.rules.rule import Rule
from logitsmith.rules.rule_set import RuleSet

_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')


def has_match(value: str, rules: RuleSet) -> bool:
    """Whether `masked` would find one, if it knew that nothing was cut from the value.

    Any long word could begin an email address, so the mere beginning of a match does not count. It
    blocks for a user's test, so it must not run on the event loop.

    >>> rules = RuleSet([Rule("ban", words=("everything must go",))])
    >>> has_match("Everything must", rules), has_match("Now\\\\neverything must go", rules)
    (False, True)
    """
    matcher = matcher_for(rules.where(_keeps_phrases_out))
    for text in {value, unescaped(value)}:
        matcher.ask_about(text)
        if any(
            not match.entry.is_on_writing for match in matcher.scan_with_questions(text).matches
        ):
            return True
    return False


def unescaped(text: str) -> str:
    """Returns a text with JSON's escapes read, as a lenient parser would read them."""
    return _ESCAPES.sub(lambda escapes: json.loads(f'"{escapes[0]}"'), text)


def _keeps_phrases_out(rule: Rule) -> bool:
    return rule.keeps_out() and rule.on_phrases
