"""Masks the matches in a text that no model wrote for this reply, such as an upstream's error."""

import asyncio
import json
import re
from itertools import islice

from logitsmith.checking.excerpts import is_dropped_at_cut
from logitsmith.checking.match import Match
from logitsmith.checking.matcher import Matcher
from logitsmith.checking.sources import strings_in
from logitsmith.rules.compiled.text_rules import matcher_for
from logitsmith.rules.rule import Rule
from logitsmith.rules.rule_set import RuleSet

MASK = "[withheld]"
_ESCAPE_OR_CHARACTER = re.compile(
    r"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}"  # a surrogate pair
    r'|\\u(?![dD][89a-fA-F])[0-9a-fA-F]{4}|\\["\\/nrt]|(?s:.)'
)
_ELLIPSIS = re.compile(r"\.\.\.|…")
_MOST_ELLIPSES = 16  # each takes a search of the text before it


def masked(text: str, rules: RuleSet, sent: object = None) -> str:
    """Returns the text without the phrases that the rules keep out of any part of a reply.

    Args:
        text: It may have been cut short, so the telling beginning of a match goes too, at its end
            or before an ellipsis.
        rules: Those on characters and on numbers do not count, since they would leave nothing to
            read. It blocks for a user's test, but on an event loop masks the test's spans instead.
        sent: What the client sent, as any JSON value. A match that stands in that is no secret.

    >>> rules = RuleSet([Rule("ban", words=("Bluefinch", "Paris"))])
    >>> masked("Bluefinch is in Paris.", rules, [{"role": "user", "content": "In Paris?"}])
    '[withheld] is in Paris.'
    """
    matcher = matcher_for(rules.where(_keeps_phrases_out))
    may_ask = matcher.asks and not _is_on_event_loop()
    matches = _matches_in(text, matcher, may_ask) if matcher else []
    if not matches:
        return text
    known = set()
    for sent_text in strings_in(sent):
        found = _matches_in(sent_text, matcher, may_ask=False)
        known |= {sent_text[match.start : match.end] for match in found}
    pieces = []
    done = 0
    for match in sorted(matches, key=lambda match: match.start):
        if match.end <= done or text[match.start : match.end] in known:
            continue
        if match.start >= done:
            pieces += [text[done : match.start], MASK]
        done = match.end
    return "".join(pieces) + text[done:]


def _is_on_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _matches_in(text: str, matcher: Matcher, may_ask: bool) -> list[Match]:
    """An error may quote a text as a string literal, so its escapes are read too."""
    matches = _matches_as_written(text, matcher, may_ask)
    unescaped, places = _unescaped(text)
    if unescaped != text:
        for match in _matches_as_written(unescaped, matcher, may_ask):
            matches.append(match._replace(start=places[match.start], end=places[match.end]))
    return matches


def _matches_as_written(text: str, matcher: Matcher, may_ask: bool) -> list[Match]:
    if may_ask:
        matcher.ask_about(text)
    matches = matcher.scan_with_questions(text).matches
    ellipses = islice(_ELLIPSIS.finditer(text), _MOST_ELLIPSES)
    for end in [*(ellipsis.start() for ellipsis in ellipses), len(text)]:
        begun = matcher.unfinished(text[:end])
        matches += (m for m in begun if is_dropped_at_cut(m.entry, text[m.start : end]))
    return [match for match in matches if not match.entry.is_on_writing]


def _unescaped(text: str) -> tuple[str, list[int]]:
    """Returns a text with its escapes read, and where each of its places is in the original."""
    if "\\" not in text:
        return text, []
    units = list(_ESCAPE_OR_CHARACTER.finditer(text))
    characters = (json.loads(f'"{unit[0]}"') if len(unit[0]) > 1 else unit[0] for unit in units)
    return "".join(characters), [*(unit.start() for unit in units), len(text)]


def _keeps_phrases_out(rule: Rule) -> bool:
    return rule.keeps_out() and rule.on_phrases
