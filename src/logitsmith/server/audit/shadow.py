"""Judges a response that has been returned by the shadow rules."""

import json
from collections.abc import Iterator
from contextlib import suppress

from logitsmith.api.parts import Part
from logitsmith.checking.sources import strings_in
from logitsmith.decoding.events import context_of
from logitsmith.rules.actions.table import is_goal
from logitsmith.rules.rule_set import RuleSet
from logitsmith.rules.violations import spans_with_rules, violations
from logitsmith.server.audit.transcript import MatchList, RecordedMatch, Returned, ReturnedReply


def shadow_matches(rules: RuleSet, returned: Returned) -> list[RecordedMatch]:
    """Returns what the rules would have acted on. It may take a while."""
    found = []
    for reply in returned.replies:
        matches = MatchList(is_shadow=True)
        for part, text in _texts_of(reply):
            for span, rule in spans_with_rules(rules, text, part) if text else ():
                matches.add(rule, part, span.text, context_of(text, span.start, span.end))
        if reply.finish_reason and not reply.arguments:  # a turn of calls owes nothing
            _add_shortfalls(matches, rules, "".join(reply.answer))
        found += matches.matches
    return found


def _add_shortfalls(matches: MatchList, rules: RuleSet, answer: str) -> None:
    for rule in rules.where(is_goal):
        for span in violations(RuleSet([rule]), answer):
            matches.add(rule.label, "answer", span.text, context_of(answer, span.start, span.end))


def _texts_of(reply: ReturnedReply) -> Iterator[tuple[Part, str]]:
    yield "reasoning", "".join(reply.reasoning)
    for text in _texts_in("".join(reply.answer), with_keys=True):
        yield "answer", text
    for arguments in reply.arguments:
        for text in _texts_in(arguments, with_keys=False):
            yield "tools", text


def _texts_in(text: str, *, with_keys: bool) -> list[str]:
    """Returns the strings and numbers of a JSON document as they read, or else the text itself."""
    if text.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            hook = list if with_keys else dict
            document = json.loads(text, parse_int=str, parse_float=str, object_pairs_hook=hook)
            return list(strings_in(document))
    return [text]
