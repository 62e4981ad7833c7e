"""One rule: its fields, their validation and its JSON form."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import partial
from numbers import Integral, Real
from typing import Any, NamedTuple

from logitsmith.api.parts import PARTS, Part
from logitsmith.arrays import Mask
from logitsmith.checking.finders import patterns
from logitsmith.checking.match import Effect, Kind
from logitsmith.errors import RequestError, blame, listed, quote, suggestion
from logitsmith.pacing import paced
from logitsmith.text import characters
from logitsmith.vocab.table import Token, is_id

ACTIONS = ("ban", "only", "add", "scale", "set", "replace", "halt", "require")
TOKEN_SELECTORS = ("ids", "tokens", "pieces", "token_regex", "where")
CHARACTER_SELECTORS = ("chars", "classes")
PHRASE_SELECTORS = ("words", "substrings", "regex", "copies", "copies_of")
SELECTORS = TOKEN_SELECTORS + CHARACTER_SELECTORS + PHRASE_SELECTORS
ROLES = ("system", "user", "assistant", "tool")
MAX_BIAS = 100
DEFAULT_RUN, _RUNS = 6, range(2, 25)  # a longer copy would hardly fit in the text that is held

_SHORT_TEXTS, _LONGEST = ("tokens", "pieces", "words", "substrings"), 2000
_OPTIONS = ("exact", "run", "forms", "scope")
_FIELDS = frozenset(("action", "value", *SELECTORS, *_OPTIONS))
_SELECTORS_OF = {
    "replace": ("words", "substrings", "regex", *CHARACTER_SELECTORS),
    "halt": PHRASE_SELECTORS + CHARACTER_SELECTORS,
    "require": ("words", "substrings"),
}
_VALUES = {
    "add": (-MAX_BIAS, MAX_BIAS, "a number from -100 to 100"),
    "scale": (math.ulp(0), math.exp(MAX_BIAS), "a number above 0 (to forbid, use ban)"),
    "set": (-1e6, 1e6, "a number from -1e6 to 1e6"),
}


class Rule(NamedTuple):
    """An action and what it selects, as `docs/rules.md` describes. Make one with `parse_rule`."""

    action: str
    # A tuple has one value for each of `ids`, so that a large `logit_bias` stays one rule.
    value: float | str | tuple[float, ...] | Callable[[Token], float] | None = None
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
    copies: tuple[str, ...] = ()
    copies_of: tuple[str, ...] = ()
    run: int = 0  # as it was given; 0 stands for the default
    forms: str = ""
    # No JSON has the rest. They are filled in on the way to a reply.
    from_server: bool = False
    messages: tuple[str, ...] | None = None  # the texts that `copies_of` stands for
    system_messages: tuple[str, ...] = ()  # those of `messages` that have that role
    written: tuple[str, ...] = ()  # `words` as they were given, once their forms have joined them

    @property
    def parts(self) -> tuple[Part, ...]:
        """What keeps text out covers the whole reply by default; the rest shape the answer."""
        return self.scope or (PARTS if self.keeps_out() else ("answer",))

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
        return bool(self.words or self.substrings or self.regex or self.copies or self.copies_of)

    def restricts(self) -> bool:
        """Whether it forbids anything outright."""
        return self.action in ("ban", "only")

    def writes(self) -> bool:
        """Whether it writes its value in place of a match."""
        return self.action in ("replace", "halt")

    def keeps_out(self) -> bool:
        """Whether it restricts or writes: either way, some text is never returned."""
        return self.action in ("ban", "only", "replace", "halt")

    def thins(self) -> bool:
        """Whether it is a bias against what it selects."""
        return -math.inf < self.shift < 0

    def requires(self) -> bool:
        return self.action == "require"

    def is_version_1(self) -> bool:
        """Whether a file of version 1 can hold it."""
        is_new = self.scope or self.copies or self.copies_of or self.run or self.forms
        return not (is_new or self.writes() or self.requires())

    @property
    def effect(self) -> Effect:
        """What happens to a match, for a rule that is against what it selects."""
        if isinstance(self.value, str):
            kind: Kind = "halt" if self.action == "halt" else "replace"
            return Effect(kind, 0.0, self.value, self.from_server)
        keep = math.exp(self.shift)
        return Effect("thin" if keep else "ban", keep, "", self.from_server)

    @property
    def shift(self) -> float:
        """What the rule adds to a logit, for a rule with one value; -inf keeps its text out."""
        action, value = self.action, self.value
        if not isinstance(value, float):
            return -math.inf if action in ("ban", "replace", "halt") else 0.0
        return math.log(value) if action == "scale" else value if action == "add" else 0.0

    def code_points(self) -> Mask:
        """Returns the code points that `chars` and `classes` select under this action."""
        if self.action == "only":
            return characters.to_keep(self.chars, self.classes)
        return characters.to_bias(self.chars, self.classes, upwards=self.shift > 0)

    def to_json(self) -> dict[str, Any]:
        """Returns the rule for display. Functions and per-id values are included as they are."""
        fields: dict[str, Any] = {"action": self.action}
        if self.value is not None:
            fields["value"] = list(self.value) if isinstance(self.value, tuple) else self.value
        for name in (*SELECTORS, *_OPTIONS):
            if entries := getattr(self, name):
                fields[name] = list(entries) if isinstance(entries, tuple) else entries
        if self.written:
            fields["words"] = list(self.written)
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
        options = {name: parse_option(name, given.pop(name)) for name in _OPTIONS if name in given}
        if not given:
            raise RequestError(f"say what to {action} with one of: {', '.join(SELECTORS)}.")
        selectors = {name: parse_selector(name, entries) for name, entries in given.items()}
        rule = Rule(action, value, **selectors, **options, origin=origin)
        _check_combination(rule)
        _check_selectors(rule.action, options, selectors)
        return rule if any(selectors.values()) else None


def parse_option(name: str, given: Any) -> Any:
    """Validates a field that says how a rule's selectors are read."""
    if name == "scope":
        return parse_scope(given)
    if name == "exact" and not isinstance(given, bool):
        raise RequestError(f"exact must be true or false, not {quote(given)}.")
    if name == "run" and not (is_id(given) and given in _RUNS):
        raise RequestError(f"run is from {_RUNS[0]} to {_RUNS[-1]} words, not {quote(given)}.")
    if name == "forms" and not (isinstance(given, str) and re.fullmatch("[a-z]{2,3}", given)):
        raise RequestError(f'forms is the code of a language, such as "en", not {quote(given)}.')
    return int(given) if name == "run" else given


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


def check_text(action: str, value: object) -> str:
    """Returns the value of a replace or a halt, or raises if it cannot be written."""
    if not isinstance(value, str) or characters.NOT_TEXT.search(value):
        raise RequestError(f'the value of {action} is a text, perhaps "", not {quote(value)}.')
    if len(value) > _LONGEST:
        raise RequestError(
            f"its value has {len(value):,} characters, and the most is {_LONGEST:,}. Shorten it."
        )
    return value


def _value(action: str, value: Any) -> Any:
    if action in _VALUES:
        return _hashable(value) if callable(value) else check_value(action, value)
    if action in ("replace", "halt"):
        return check_text(action, "" if value is None and action == "halt" else value)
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
    return tuple(map(_id, given)) if name == "ids" else _texts(name, tuple(given))


def _id(token: Any) -> int:
    if not is_id(token):
        raise RequestError(f"ids are whole numbers, not {quote(token)}. For text, use tokens.")
    return int(token)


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
        "copies_of": _check_role,
        "token_regex": patterns.compile_pattern,
        "regex": patterns.pattern_for,
    }
    if check := checks.get(name):
        for entry in paced(entries):
            check(entry)
    return entries


def _check_role(role: str) -> None:
    if role not in (*ROLES, "developer"):
        advice = f"{suggestion(role, ROLES)} For a text, use copies."
        raise RequestError(f"copies_of lists roles, and {quote(role)} is none. {advice}")


def _check_selectors(action: str, options: Mapping[str, Any], selectors: Mapping[str, Any]) -> None:
    """Raises for a selector that the action cannot take, or an option that has none to act on."""
    usable = _SELECTORS_OF.get(action, SELECTORS)
    if odd := [name for name in selectors if selectors[name] and name not in usable]:
        raise RequestError(f"{action} cannot select {odd[0]}. Use {', '.join(usable)}.")
    if "run" in options and not selectors.keys() & {"copies", "copies_of"}:
        raise RequestError("run is the length of a copy. Give copies or copies_of with it.")
    if "forms" in options and "words" not in selectors:
        raise RequestError("forms inflects words alone. Give words with it.")
    if options.get("exact") and selectors.keys() <= {"copies", "copies_of"}:
        raise RequestError("a copy is never exact. Leave exact out, or use substrings.")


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
    if (rule.copies or rule.copies_of) and rule.shift > 0:
        raise RequestError("copies cannot be boosted. List the texts under words.")
    if rule.requires() and rule.parts != ("answer",):
        raise RequestError("require concerns the answer alone. Leave its scope out.")


def _hashable(function: Callable[..., Any]) -> Callable[..., Any]:
    """Rules are the keys of caches. A `partial` can be hashed whatever it wraps."""
    return function if isinstance(function, Hashable) else partial(function)


def _by_value(rule: Rule) -> list[Rule]:
    """Splits a rule that has a value for each id into rules of one value."""
    if not isinstance(rule.value, tuple):
        return [rule]
    groups = defaultdict(list)
    for token, value in zip(rule.ids, rule.value, strict=True):
        groups[value].append(token)
    return [rule._replace(value=value, ids=tuple(ids)) for value, ids in groups.items()]
