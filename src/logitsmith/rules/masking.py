"""Masks the matches in a text that no model wrote for this reply, such as an upstream's error."""

import re
from collections.abc import Iterator, Mapping

from logitsmith.checking.excerpts import is_dropped_at_cut
from logitsmith.checking.match import Match
from logitsmith.checking.matcher import Matcher
from logitsmith.rules.compiled.text_rules import matcher_for
from logitsmith.rules.rule import Rule
from logitsmith.rules.rule_set import RuleSet

MASK = "[withheld]"
_ESCAPED_SPACE = re.compile(r"\\[nrt]")


def masked(text: str, rules: RuleSet, sent: object = None) -> str:
    """Returns the text without the phrases that the rules keep out of any part of a reply.

    Args:
        text: It may have been cut short, so the telling beginning of a match at its end goes too.
        rules: Those on characters do not count, since an allow-list would leave nothing to read.
        sent: What the client sent, as any JSON value. A match that stands in that is no secret.

    >>> rules = RuleSet([Rule("ban", words=("Bluefinch", "Paris"))])
    >>> masked("Bluefinch is in Paris.", rules, [{"role": "user", "content": "In Paris?"}])
    '[withheld] is in Paris.'
    """
    matcher = matcher_for(rules.where(_keeps_phrases_out))
    matches = _matches_in(text, matcher) if matcher else []
    if not matches:
        return text
    known = set()
    for sent_text in _texts_in(sent):
        known |= {sent_text[match.start : match.end] for match in _matches_in(sent_text, matcher)}
    pieces = []
    done = 0
    for match in sorted(matches, key=lambda match: match.start):
        if match.end <= done or text[match.start : match.end] in known:
            continue
        if match.start >= done:
            pieces += [text[done : match.start], MASK]
        done = match.end
    return "".join(pieces) + text[done:]


def _matches_in(text: str, matcher: Matcher) -> list[Match]:
    """An error may quote a text as a string literal, so an escaped line break counts as one."""
    matches = []
    for view in dict.fromkeys((text, _ESCAPED_SPACE.sub("  ", text))):
        matches += matcher.scan(view).matches
        begun = matcher.unfinished(view)
        matches += (match for match in begun if is_dropped_at_cut(match.entry, view[match.start :]))
    return [match for match in matches if not match.entry.is_character]


def _texts_in(value: object) -> Iterator[str]:
    unread = [value]
    while unread:
        found = unread.pop()
        if isinstance(found, str):
            yield found
        elif isinstance(found, Mapping):
            unread += found.values()
        elif isinstance(found, list | tuple):
            unread += found


def _keeps_phrases_out(rule: Rule) -> bool:
    return rule.keeps_out() and rule.on_phrases
