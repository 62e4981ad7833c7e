"""Makes the replacements in a finished text, by the code that makes them in a reply."""

from logitsmith.checking.checker import Checker
from logitsmith.checking.rewrite import Rewrite
from logitsmith.errors import RequestError
from logitsmith.rules.compiled.text_rules import matcher_for
from logitsmith.rules.rule import Rule
from logitsmith.rules.rule_set import RuleSet
from logitsmith.rules.violations import check_answered

_MOST_PASSES = 16  # one replacement can make the next match


def with_replacements(rules: RuleSet, text: str) -> str:
    """Returns an answer as the `replace` rules leave it. Where two undo each other, one stays."""
    matcher = matcher_for(rules.in_part("answer").where(Rule.replaces))
    checker = Checker({"answer": matcher})
    for _ in range(_MOST_PASSES):
        matches = checker.consume_whole(_encoded(text)).matches
        check_answered(matches)
        rewrite = Rewrite(checker)
        if not sum(map(rewrite.replace, matches)):
            break
        text = rewrite.text
        checker.rollback(0)
        checker.written.begin(0, rewrite.spans, 0)
    return text


def _encoded(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise RequestError(f"The text has a lone surrogate at {error.start}. Remove it.") from None
