"""Writes rules in their JSON form, and describes that form as a JSON Schema."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from logitsmith.errors import RequestError
from logitsmith.rules.actions.table import ACTIONS, all_options
from logitsmith.rules.rule import FIELDS, Rule
from logitsmith.rules.selectors.table import SELECTORS

_SELECTOR_FIELDS = [name for name in SELECTORS if name in FIELDS]


def to_json(rules: Iterable[Rule]) -> list[dict[str, Any]]:
    """Returns the list that `parse_rules` reads back."""
    listing = []
    for rule in rules:
        if rule.where or callable(rule.value):
            raise RequestError(
                "A rule with a Python function cannot be written as JSON. Select with "
                "token_regex or ids, and give a number as its value."
            )
        listing += [fields_of(part) for part in _split_by_value(rule)]
    return listing


def fields_of(rule: Rule) -> dict[str, Any]:
    """Returns a rule without its defaults. Functions and values for each id stay as they are."""
    fields: dict[str, Any] = {"action": rule.action}
    if rule.value != ACTIONS[rule.action].default_value:
        fields["value"] = _as_json(rule.value)
    for name in _SELECTOR_FIELDS:
        if entries := getattr(rule, name):
            fields[name] = _as_json(entries)
    for name, entries in rule.selections:
        fields[name] = SELECTORS[name].as_json(entries)
    if rule.exact:
        fields["exact"] = True
    for name, value in rule.options:
        fields[name] = _as_json(value)
    if rule.forms:
        fields["forms"] = rule.forms
    if rule.scope:
        fields["scope"] = list(rule.scope)
    if rule.name:
        fields["name"] = rule.name
    if rule.written:
        fields["words"] = list(rule.written)
    if len(rule.chars) == 1:
        fields["chars"] = rule.chars[0]
    return fields


def rule_schema() -> dict[str, Any]:
    """Returns the JSON Schema of one rule."""
    properties: dict[str, Any] = {
        "action": {"enum": list(ACTIONS)},
        "value": {"type": ["number", "string"]},
    }
    for name, selector in SELECTORS.items():
        if selector.schema:
            properties[name] = dict(selector.schema)
    for name, option in all_options().items():
        properties[name] = option.schema
    return {"type": "object", "properties": properties, "required": ["action"]}


def _as_json(value: object) -> object:
    return list(value) if isinstance(value, tuple) else value


def _split_by_value(rule: Rule) -> list[Rule]:
    """Splits a rule that has a value for each id into rules of one value."""
    if not isinstance(rule.value, tuple):
        return [rule]
    groups = defaultdict(list)
    for token, value in zip(rule.ids, rule.value, strict=True):
        groups[value].append(token)
    return [rule._replace(value=value, ids=tuple(ids)) for value, ids in groups.items()]
