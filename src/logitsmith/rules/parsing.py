"""Validates the JSON form of rules, by the tables of actions and selectors."""

from collections.abc import Iterable, Mapping
from typing import Any

from logitsmith.errors import RequestError, blame, quote, suggestion
from logitsmith.pacing import paced
from logitsmith.rules.actions.action import Action
from logitsmith.rules.actions.table import ACTIONS, all_options, takes
from logitsmith.rules.allowing import has_exceptions
from logitsmith.rules.options import ALLOW, COMMON_OPTIONS, Option
from logitsmith.rules.rule import FIELDS, Rule
from logitsmith.rules.selectors.table import SELECTORS

_FOR_ALLOW = ("except", "except_", "exceptions", "exclude", "ignore", "unless", "allowlist")


def parse_rules(listing: object, origin: str = "rules") -> tuple[Rule, ...]:
    """Validates a JSON list of rules. Errors name `origin` and the rule's position."""
    if not isinstance(listing, list | tuple):
        example = '[{"action": "ban", "words": ["delve"]}]'
        raise RequestError(
            f"{origin} must be a list such as {example}, or in Python a Rules.", param=origin
        )
    rules = []
    for number, fields in enumerate(paced(listing, 16)):
        rule = parse_rule(fields, f"{origin}[{number}]")
        if rule is not None:
            rules.append(rule)
    return tuple(rules)


def parse_rule(fields: object, origin: str = "rules") -> Rule | None:
    """Validates a rule's JSON form. Returns None if its lists are all empty."""
    with blame(origin):
        if not isinstance(fields, Mapping):
            raise RequestError(f'a rule is an object with an "action", not {quote(fields)}.')
        given = {name: value for name, value in fields.items() if value is not None}
        action_name = given.pop("action", None)
        given_value = given.pop("value", None)
        known_options = _options_named(given)

        action = _action_named(action_name)
        if given_value is None:
            given_value = action.default_value
        value = action.parse_value(action.name, given_value)
        options = {option.name: option.parse(given.pop(option.name)) for option in known_options}
        if action.kinds and not given:
            raise RequestError(f"say what to {action.name} with one of: {', '.join(SELECTORS)}.")
        selections = {name: SELECTORS[name].parse(entries) for name, entries in given.items()}

        rule = _assembled(action, value, selections, options, origin)
        _check_action(action, rule, [name for name in selections if selections[name]])
        _check_options(action, known_options, rule, selections)
        is_empty = bool(selections) and not any(selections.values())
        if is_empty and not rule.option("unit"):
            return None
        action.check(rule)
        return rule


def _options_named(given: Mapping[str, Any]) -> list[Option]:
    """Returns the options among a rule's fields. Raises for one that is no selector either."""
    names = [name for name in given if name not in SELECTORS]
    if not names:
        return []
    options = COMMON_OPTIONS if COMMON_OPTIONS.keys() >= set(names) else all_options()
    unknown = [name for name in names if name not in options]
    if unknown:
        name = min(unknown, key=str)
        known = sorted(["action", "value", *SELECTORS, *options])
        advice = suggestion(name, known)
        if name in _FOR_ALLOW:
            advice = "To spare some matches, use allow."
        raise RequestError(f"unknown field {quote(name)}. {advice}")
    return [options[name] for name in sorted(names)]


def _action_named(name: object) -> Action:
    if not isinstance(name, str) or name not in ACTIONS:
        raise RequestError(f"unknown action {quote(name)}. {suggestion(name, ACTIONS)}")
    return ACTIONS[name]


def _assembled(
    action: Action,
    value: Any,
    selections: Mapping[str, Any],
    options: Mapping[str, Any],
    origin: str,
) -> Rule:
    """Puts each selector and option into its field of `Rule`, or else among the others.

    Those others stand in the table's order, so that two rules which say the same are equal.
    """
    given = {**selections, **options}
    if FIELDS.issuperset(given):
        return Rule(action.name, value, origin=origin, **given)
    other_selections = []
    for name in SELECTORS:
        if name not in FIELDS and given.get(name):
            other_selections.append((name, given[name]))
    other_options = []
    for name, option in all_options().items():
        if name not in FIELDS and name in given and given[name] != option.default:
            other_options.append((name, given[name]))
    return Rule(
        action.name,
        value,
        origin=origin,
        selections=tuple(other_selections),
        options=tuple(other_options),
        **{name: given[name] for name in FIELDS.intersection(given)},
    )


def _check_action(action: Action, rule: Rule, selector_names: list[str]) -> None:
    """Raises if the action cannot do what the rule asks of it."""
    if action.name == "only":
        _check_allow_list(rule)
    if action.name == "set" and (rule.on_characters or rule.on_phrases):
        raise RequestError("set works on tokens alone. For text, use add or scale.")
    if callable(rule.value) and (rule.on_characters or rule.on_phrases):
        raise RequestError("a value that is a function works on tokens alone. Give a number.")
    if rule.shift > 0:
        for name in selector_names:
            if cause := SELECTORS[name].why_not_boosted:
                raise RequestError(cause)
    rule.check_scope()
    if action.goal and rule.scope not in ((), ("answer",)):
        raise RequestError(f"{action.name} concerns the answer alone. Leave its scope out.")
    for name in selector_names:
        if not takes(action, name):
            raise RequestError(f"{action.name} cannot select {name}. {_advice_for(action)}")


def _check_allow_list(rule: Rule) -> None:
    if rule.on_phrases:
        raise RequestError("only cannot select phrases. To pick among fixed answers, use choose.")
    if not (rule.on_tokens or rule.on_characters):
        raise RequestError("an empty allow-list leaves nothing to say. Fill it or leave it out.")


def _advice_for(action: Action) -> str:
    """Says which selectors the action takes."""
    names = [name for name in SELECTORS if takes(action, name)]
    kinds = action.kinds
    names.sort(key=lambda name: kinds.index(SELECTORS[name].kind) if kinds else 0)
    return f"Use {', '.join(names)}." if names else "Leave that out."


def _check_options(
    action: Action, options: Iterable[Option], rule: Rule, selections: Mapping[str, Any]
) -> None:
    """Raises for an option that has no selector to act on."""
    for option in options:
        if option.name in COMMON_OPTIONS or option in action.options:
            continue
        if takers := [other.name for other in ACTIONS.values() if option in other.options]:
            raise RequestError(f"{option.name} belongs to {takers[0]}, and not to {action.name}.")
        owners = [name for name, selector in SELECTORS.items() if option in selector.options]
        if selections.keys().isdisjoint(owners):
            advice = f"Give {' or '.join(owners)} with it."
            raise RequestError(f"{option.name} {option.purpose}. {advice}")
    if has_exceptions(rule):
        _check_exceptions(rule, selections)
    if rule.exact:
        causes = [SELECTORS[name].why_not_exact for name in selections]
        if causes and all(causes):
            raise RequestError(str(causes[0]))


def _check_exceptions(rule: Rule, selections: Mapping[str, Any]) -> None:
    """Raises if `allow` or `allow_from` would have no effect on some of the rule."""
    if rule.shift >= 0:
        raise RequestError(
            "allow and allow_from spare matches of ban, replace, halt and a negative bias. Leave "
            "them out."
        )
    for name, entries in selections.items():
        if entries and ALLOW not in SELECTORS[name].options:
            raise RequestError(f"nothing can be spared under {name}. Give it a rule of its own.")
