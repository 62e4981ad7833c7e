"""The fields of a rule that say how its selectors are read, and those that any rule takes."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from logitsmith.api.parts import PARTS, SCOPE_NAMES, TEXT_KINDS, Part, Scope
from logitsmith.errors import RequestError, listed, quote, suggestion
from logitsmith.rules.allowing import ROLES, parse_allowed, parse_roles

LONGEST_NAME = 80  # characters


class Option(NamedTuple):
    """One such field. A selector or an action lists those that belong to it.

    Attributes:
        parse: Validates what was given, and returns the value for the rule.
        schema: Its JSON Schema.
        default: What holds if it is not given. A rule does not keep this value, so none saves it.
        purpose: Begins the error for a rule that has the option and none of its selectors.
        is_costly: Whether a rule with it counts towards the server's limit `patterns`.
    """

    name: str
    parse: Callable[[Any], Hashable]
    schema: Mapping[str, Any]
    default: Hashable = None
    purpose: str = "has nothing to act on"
    is_costly: bool = False


def one_of(name: str, choices: Sequence[str]) -> Option:
    """Returns an option whose value is one of some names."""

    def parse(given: object) -> str:
        if not isinstance(given, str) or given not in choices:
            raise RequestError(f"{name} cannot be {quote(given)}. {suggestion(given, choices)}")
        return given

    return Option(name, parse, {"enum": list(choices)})


def parse_scope(given: object) -> Scope:
    """Validates a list of parts and kinds of text. None gives (), which stands for the default."""
    if given is None:
        return ()
    names = [given] if isinstance(given, str) else given
    if not isinstance(names, list | tuple) or not names:
        raise RequestError(
            f"a scope lists one or more of {listed(SCOPE_NAMES, 6)}, unlike {quote(given)}."
        )
    for name in names:
        if name not in SCOPE_NAMES:
            raise RequestError(
                f"a scope cannot name {quote(name)}. {suggestion(name, SCOPE_NAMES)}"
            )
    implied = TEXT_KINDS if "answer" in names else ()
    return tuple(name for name in SCOPE_NAMES if name in names and name not in implied)


def parse_part(name: object) -> Part:
    """Validates the name of one of a reply's parts."""
    if name not in PARTS:
        raise RequestError(f"a reply has no part {quote(name)}. {suggestion(name, PARTS)}")
    return PARTS[PARTS.index(name)]


def parse_name(given: object) -> str:
    """Validates the name of a rule or a policy, which goes into logs and metrics."""
    if not (isinstance(given, str) and given.strip() and given.isprintable()):
        raise RequestError(f'a name is one line of text, such as "phones", not {quote(given)}.')
    if len(given) > LONGEST_NAME:
        raise RequestError(f"a name has {LONGEST_NAME} characters at most. Shorten {quote(given)}.")
    return given


def _parse_exact(given: object) -> bool:
    if not isinstance(given, bool):
        raise RequestError(f"exact must be true or false, not {quote(given)}.")
    return given


EXACT = Option("exact", _parse_exact, {"type": "boolean"}, default=False)
SCOPE = Option(
    "scope", parse_scope, {"type": "array", "items": {"enum": list(SCOPE_NAMES)}}, default=()
)
ALLOW = Option(
    "allow",
    parse_allowed,
    {"type": "array", "items": {"type": "string"}},
    default=(),
    purpose="spares the matches of phrases and detectors",
    is_costly=True,
)
ALLOW_FROM = ALLOW._replace(
    name="allow_from",
    parse=parse_roles,
    schema={"type": "array", "items": {"enum": [*ROLES, "developer"]}},
)
NAME = Option("name", parse_name, {"type": "string", "maxLength": LONGEST_NAME}, default="")
COMMON_OPTIONS = {option.name: option for option in (EXACT, SCOPE, NAME)}
