"""The table of selectors. Parsing, limits, compiling, reports and OpenAPI all read it."""

from typing import cast

from logitsmith.rules.allowing import allowed_roles
from logitsmith.rules.rule import Rule
from logitsmith.rules.selectors import characters, copies, detect, phrases, tokens
from logitsmith.rules.selectors.selector import FinderSelector, Selector

_ROWS = (
    tokens.IdsSelector(),
    tokens.TokensSelector(),
    tokens.PiecesSelector(),
    tokens.TokenRegexSelector(),
    tokens.WhereSelector(),
    characters.CharsSelector(),
    characters.ClassesSelector(),
    phrases.WordsSelector(),
    phrases.SubstringsSelector(),
    phrases.RegexSelector(),
    detect.DetectSelector(),
    copies.CopiesSelector(),
    copies.CopiesOfSelector(),
)
SELECTORS: dict[str, Selector] = {selector.name: selector for selector in _ROWS}


def selectors_of(rule: Rule) -> list[Selector]:
    """Returns the selectors under which a rule has entries."""
    return [selector for name, selector in SELECTORS.items() if rule.entries(name)]


def finder_selectors_of(rule: Rule) -> list[FinderSelector]:
    """Returns those of a rule's selectors that have a finder of their own."""
    return [cast(FinderSelector, SELECTORS[name]) for name, _ in rule.selections]


def roles_read_by(rule: Rule) -> set[str]:
    """Returns the roles whose messages a rule's selectors and its `allow_from` need."""
    roles = {role for selector in finder_selectors_of(rule) for role in selector.roles_read(rule)}
    return roles | allowed_roles(rule)


def has_tests(rule: Rule) -> bool:
    """Whether a rule calls a user's function on text."""
    return any(selector.has_tests(rule) for selector in finder_selectors_of(rule))
