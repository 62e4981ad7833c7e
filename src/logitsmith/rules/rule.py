"""One rule: its fields, their validation and its JSON form."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import partial
from numbers import Integral, Real
from typing import Any, NamedTuple

from logitsmith.arrays import Mask
from logitsmith.errors import RequestError, blame, listed, quote, suggestion
from logitsmith.matching import characters, patterns
from logitsmith.matching.sections import PARTS, Part
from logitsmith.pacing import paced
from logitsmith.vocab.table import Token, is_id

ACTIONS = ("ban", "only", "add", "scale", "set")
TOKEN_SELECTORS = ("ids", "tokens", "pieces", "token_regex", "where")
CHARACTER_SELECTORS = ("chars", "classes")
PHRASE_SELECTORS = ("words", "substrings", "regex")
SELECTORS = TOKEN_SELECTORS + CHARACTER_SELECTORS + PHRASE_SELECTORS
MAX_BIAS = 100

_SHORT_TEXTS, _LONGEST = ("tokens", "pieces", "words", "substrings"), 2000
_FIELDS = frozenset(("action", "value", "exact", "scope", *SELECTORS))
_VALUES = {
    "add": (-MAX_BIAS, MAX_BIAS, "a number from -100 to 100"),
    "scale": (math.ulp(0), math.exp(MAX_BIAS), "a number above 0 (to forbid, use ban)"),
    "set": (-1e6, 1e6, "a number from -1e6 to 1e6"),
}


class Rule(NamedTuple):
    """An action and what it selects, as `docs/rules.md` describes. Make one with `parse_rule`."""

    action: str
    # A tuple has one value for each of `ids`, so that a large `logit_bias` stays one rule.
    value: float | tuple[float, ...] | Callable[[Token], float] | None = None
    ids: tuple[int, ...] = ()
    tokens: tuple[str, ...] = ()
    pieces: tuple[str, ...] = ()
    token_regex: tuple[str, ...] = ()
    where: Callable[[Token], object] | None = None
    chars: tuple[str, ...] = ()
    classes: tuple[str, ...] = ()
    words: tuple[str, ...] = ()
    substrings: tuple[str, ...] = ()
    regex: tuple[str, ...] = ()
    exact: bool = False
    origin: str = "rules"  # the field or file to blame
    scope: tuple[Part, ...] = ()  # as it was given; `parts` has the default too

    @property
    def parts(self) -> tuple[Part, ...]:
        """What keeps text out covers the whole reply by default; a bias shapes the answer alone."""
        return self.scope or (PARTS if self.restricts() else ("answer",))

    @property
    def is_narrowed(self) -> bool:
        """Whether it was given a scope that leaves a part out."""
        return 0 < len(self.scope) < len(PARTS)

    @property
    def on_tokens(self) -> bool:
        return bool(self.ids or self.tokens or self.pieces or self.token_regex or self.where)

    @property
    def on_characters(self) -> bool:
        return bool(self.chars or self.classes)

    @property
    def on_phrases(self) -> bool:
        return bool(self.words or self.substrings or self.regex)

    def restricts(self) -> bool:
        """Whether it forbids anything outright."""
        return self.action in ("ban", "only")

    @property
    def shift(self) -> float:
        """What the rule adds to a logit, for a rule with one value; -inf for a ban."""
        if self.action == "ban":
            return -math.inf
        if not isinstance(self.value, float) or self.action == "set":
            return 0.0
        return math.log(self.value) if self.action == "scale" else self.value

    def code_points(self) -> Mask:
        """Returns the code points that `chars` and `classes` select under this action."""
        if self.action == "only":
            return characters.to_keep(self.chars, self.classes)
        choose = characters.to_favour if self.shift > 0 else characters.to_avoid
        return choose(self.chars, self.classes)

    def to_json(self) -> dict[str, Any]:
        """Returns the rule for display. Functions and per-id values are included as they are."""
        fields: dict[str, Any] = {"action": self.action}
        if self.value is not None:
            fields["value"] = list(self.value) if isinstance(self.value, tuple) else self.value
        for name in (*SELECTORS, "exact", "scope"):
            if entries := getattr(self, name):
                fields[name] = list(entries) if isinstance(entries, tuple) else entries
        if len(self.chars) == 1:
            fields["chars"] = self.chars[0]
        return fields


def action_for_bias(bias: float) -> dict[str, Any]:
    """Returns the fields of a rule for a bias as other tools mean it, where -100 is a ban."""
    return {"action": "ban"} if is_ban(bias) else {"action": "add", "value": bias}


def is_ban(bias: float) -> bool:
    """Whether a bias stands for a ban."""
    return bias <= -MAX_BIAS


def to_json(rules: Iterable[Rule]) -> list[dict[str, Any]]:
    """The list that `parse_rules` reads back."""
    listing = []
    for rule in rules:
        if rule.where or callable(rule.value):
            raise RequestError(
                "A rule with a Python function cannot be written as JSON. Select with "
                "token_regex or ids, and give a number as its value."
            )
        listing += [part.to_json() for part in _by_value(rule)]
    return listing


def parse_rules(listing: object, origin: str = "rules") -> tuple[Rule, ...]:
    """Validates a JSON list of rules. Errors name `origin` and the rule's position."""
    if not isinstance(listing, list | tuple):
        example = '[{"action": "ban", "words": ["delve"]}]'
        raise RequestError(
            f"{origin} must be a list such as {example}, or in Python a Rules.", param=origin
        )
    rules = (parse_rule(fields, f"{origin}[{n}]") for n, fields in enumerate(paced(listing, 16)))
    return tuple(rule for rule in rules if rule is not None)


def parse_rule(fields: object, origin: str = "rules") -> Rule | None:
    """Validates a rule's JSON form. Returns None if its lists are all empty."""
    with blame(origin):
        if not isinstance(fields, Mapping):
            raise RequestError(f'a rule is an object with an "action", not {quote(fields)}.')
        given = {name: value for name, value in fields.items() if value is not None}
        if unknown := given.keys() - _FIELDS:
            name = min(unknown, key=str)
            raise RequestError(f"unknown field {quote(name)}. {suggestion(name, sorted(_FIELDS))}")
        action = given.pop("action", None)
        if action not in ACTIONS:
            raise RequestError(f"unknown action {quote(action)}. {suggestion(action, ACTIONS)}")
        value = _value(action, given.pop("value", None))
        if not isinstance(exact := given.pop("exact", False), bool):
            raise RequestError(f"exact must be true or false, not {quote(exact)}.")
        scope = parse_scope(given.pop("scope", None))
        if not given:
            raise RequestError(f"say what to {action} with one of: {', '.join(SELECTORS)}.")
        selectors = {name: parse_selector(name, entries) for name, entries in given.items()}
        rule = Rule(action, value, **selectors, exact=exact, origin=origin, scope=scope)
        _check_combination(rule)
        return rule if any(selectors.values()) else None


def parse_scope(given: object) -> tuple[Part, ...]:
    """Validates a list of a reply's parts. None gives (), which stands for the default."""
    if given is None:
        return ()
    names = [given] if isinstance(given, str) else given
    if not isinstance(names, list | tuple) or not names:
        raise RequestError(f"a scope lists one or more of {listed(PARTS)}, unlike {quote(given)}.")
    chosen = set(map(parse_part, names))
    return tuple(part for part in PARTS if part in chosen)


def parse_part(name: object) -> Part:
    """Validates the name of one of a reply's parts."""
    if name not in PARTS:
        raise RequestError(f"a reply has no part {quote(name)}. {suggestion(name, PARTS)}")
    return PARTS[PARTS.index(name)]


def check_value(action: str, value: object) -> float:
    """Returns the value as a float, or raises if the action cannot take it."""
    low, high, wanted = _VALUES[action]
    if isinstance(value, Real) and not isinstance(value, bool) and low <= value <= high:  # type: ignore[operator]
        return float(value)
    raise RequestError(f"the value of {action} must be {wanted}, not {quote(value)}.")


def _value(action: str, value: Any) -> Any:
    if action in _VALUES:
        return _hashable(value) if callable(value) else check_value(action, value)
    if value is not None:
        raise RequestError(f"{action} takes no value. For a bias, use add or scale.")
    return None


def parse_selector(name: str, given: Any) -> Any:
    """Validates one selector's entries, and returns them as a field of `Rule`."""
    if name == "where":
        if not callable(given):
            raise RequestError("where takes a Python function. In JSON, use token_regex.")
        return _hashable(given)
    if isinstance(given, str | Integral):
        given = () if given == "" else (given,)
    elif isinstance(given, Mapping | bytes) or not isinstance(given, Iterable):
        raise RequestError(f"{name} must be a list, not {quote(given)}.")
    return _ids(given) if name == "ids" else _texts(name, tuple(given))


def _ids(given: Iterable[Any]) -> tuple[int, ...]:
    ids = []
    for token in given:
        if not is_id(token):
            raise RequestError(f"ids are whole numbers, not {quote(token)}. For text, use tokens.")
        ids.append(int(token))
    return tuple(ids)


def _texts(name: str, entries: tuple[Any, ...]) -> tuple[str, ...]:
    for entry in paced(entries, 1024):
        if not isinstance(entry, str):
            raise RequestError(f"{name} holds strings, not {quote(entry)}. Token ids go in ids.")
        if not entry or (name == "words" and entry.isspace()):
            raise RequestError(f"{name} has a blank entry, {quote(entry)}. Remove it.")
        if len(entry) > _LONGEST and name in _SHORT_TEXTS:
            raise RequestError(
                f"{name} has an entry of {len(entry):,} characters, and the most is {_LONGEST:,}. "
                "Give each phrase on its own."
            )
        if not entry.isascii() and characters.NOT_TEXT.search(entry):
            raise RequestError(
                f"{name} has {quote(entry)}, with a lone surrogate or a pile of accents. Remove it."
            )
    checks = {
        "classes": characters.check_class,
        "token_regex": patterns.compile_pattern,
        "regex": patterns.pattern_for,
    }
    if check := checks.get(name):
        for entry in paced(entries):
            check(entry)
    return entries


def _check_combination(rule: Rule) -> None:
    if rule.action == "only" and rule.on_phrases:
        raise RequestError("only cannot select phrases. To pick among fixed answers, use choose.")
    if rule.action == "only" and not (rule.on_tokens or rule.on_characters):
        raise RequestError("an empty allow-list leaves nothing to say. Fill it or leave it out.")
    if rule.on_characters or rule.on_phrases:
        if rule.action == "set":
            raise RequestError("set works on tokens alone. For text, use add or scale.")
        if callable(rule.value):
            raise RequestError("a value that is a function works on tokens alone. Give a number.")
    if rule.regex and rule.shift > 0:
        raise RequestError("a regex has no spelling to boost. List the texts under words.")


def _hashable(function: Callable[..., Any]) -> Callable[..., Any]:
    return function if isinstance(function, Hashable) else partial(function)


def _by_value(rule: Rule) -> list[Rule]:
    if not isinstance(rule.value, tuple):
        return [rule]
    groups = defaultdict(list)
    for token, value in zip(rule.ids, rule.value, strict=True):
        groups[value].append(token)
    return [rule._replace(value=value, ids=tuple(ids)) for value, ids in groups.items()]
