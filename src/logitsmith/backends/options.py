"""What every backend checks and says about the options of a `choose`."""

from collections.abc import Iterable, Mapping, Sequence, Sized

from logitsmith.api.replies import Decision
from logitsmith.errors import Notice, RequestError, listed, quote
from logitsmith.rules.rule_set import RuleSet
from logitsmith.vocab.table import check_text

_LEAST_COVERAGE = 1e-3
_LOW_COVERAGE = Notice(
    "low_coverage",
    "options",
    "The model would almost surely say something else, so these probabilities mean little. Name "
    "the options in the prompt, ask for only one of them, and spell them as it would.",
)


def checked_options(options: object, spaced: bool) -> Sequence[str]:
    """Returns the options, or raises. With `spaced`, a leading space makes no other option."""
    if isinstance(options, Iterable) and not isinstance(options, str | Mapping):
        options = list(options)
    if not isinstance(options, list) or not options:
        raise RequestError(f'give a list such as ["yes", "no"], not {quote(options)}.')
    seen = set()
    for option in options:
        if not isinstance(option, str) or not option.strip():
            raise RequestError(f"each option is a text that is not blank, unlike {quote(option)}.")
        check_text(option)
        key = option.lstrip(" ") if spaced else option
        if key in seen:
            raise RequestError(f"{quote(option)} is there twice. Remove one.")
        seen.add(key)
    return options


def decision(shares: dict[str, float], coverage: float, notices: list[Notice]) -> Decision:
    """Picks the likeliest option. `coverage` is the probability of all the options together."""
    if coverage < _LEAST_COVERAGE:
        notices = [*notices, _LOW_COVERAGE]
    return Decision(max(shares, key=shares.__getitem__), shares, coverage, notices)


def of_rules(rules: RuleSet, options: Sized, banned: list[str]) -> list[Notice]:
    """Returns the warnings about the server's rules, which ban some of the options."""
    if len(banned) == len(options):
        raise RequestError("the server's rules ban every option. Offer another.")
    notices = []
    if banned:
        message = f"The server's rules ban {listed(banned)}, so its probability is 0."
        notices.append(Notice("option_banned", "options", message))
    if not all(rule.restricts() or rule.writes() for rule in rules):
        message = (
            "choose gives the model's own odds, without the server's biases or required words."
        )
        notices.append(Notice("biases_unused", "rules", message))
    return notices
