"""The selectors of words, substrings and patterns. Those of all rules share one index."""

import re
from collections.abc import Collection
from typing import Any

from logitsmith.checking.finders import patterns
from logitsmith.errors import RequestError, listed, quote
from logitsmith.pacing import paced
from logitsmith.rules.options import ALLOW, ALLOW_FROM, Option
from logitsmith.rules.rule import Rule
from logitsmith.rules.selectors.selector import Remark, Selector
from logitsmith.rules.values import LONGEST_TEXT


def parse_language(given: object) -> str:
    if not (isinstance(given, str) and re.fullmatch("[a-z]{2,3}", given)):
        raise RequestError(f'forms is the code of a language, such as "en", not {quote(given)}.')
    return given


_FORMS = Option(
    "forms", parse_language, {"type": "string"}, purpose="inflects words alone", is_costly=True
)


class WordsSelector(Selector):
    name = "words"
    kind = "phrase"
    noun = "phrase"
    options = (_FORMS, ALLOW, ALLOW_FROM)
    longest = LONGEST_TEXT

    def check_entries(self, entries: tuple[str, ...]) -> None:
        if blank := next(filter(str.isspace, entries), None):
            raise self.blank_entry_error(blank)


class SubstringsSelector(Selector):
    name = "substrings"
    kind = "phrase"
    noun = "substring"
    options = (ALLOW, ALLOW_FROM)
    longest = LONGEST_TEXT


class RegexSelector(Selector):
    name = "regex"
    kind = "phrase"
    noun = "pattern"
    options = (ALLOW, ALLOW_FROM)
    why_not_boosted = "a regex has no spelling to boost. List the texts under words."

    def check_entries(self, entries: tuple[str, ...]) -> None:
        for source in paced(entries):
            patterns.pattern_for(source)

    def patterns_in(self, entries: Collection[Any]) -> int:
        return len(entries)

    def export_loss(self, rule: Rule) -> Remark:
        message = f"A bias cannot match a pattern, so {listed(rule.regex, 3)} is left out."
        return Remark("regex", message)

    def why_unmaskable(self, rule: Rule) -> str:
        return (
            f"the regex {quote(rule.regex[0])} needs rewinding, which a processor cannot do. List "
            "its texts under words"
        )
