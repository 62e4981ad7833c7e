"""Lists in JSON. Each reader returns the name of the format that it found."""

import re
from collections.abc import Mapping
from typing import Any

from logitsmith.errors import RequestError, listed, quote
from logitsmith.pacing import paced
from logitsmith.rules.lists import frontends, lines
from logitsmith.rules.lists.cells import is_title
from logitsmith.rules.lists.collector import Collector
from logitsmith.rules.lists.numbers import MEANINGS, Pair, add_pairs, guess_meaning
from logitsmith.rules.rule import SELECTORS, parse_rules
from logitsmith.rules.shorthands import (
    LIST_FIELDS,
    RULE_FIELDS,
    read_logit_bias,
    rules_from_lists,
)

_CONTROL = re.compile(
    "(?i)ban|bad|bias|rule|allow|logit|word|phrase|substring|regex"
    "|^(?:chars|classes|ids|tokens|extra_body)$"
)
_KOBOLD_FIELDS = ("tokenbans", "logitbiasdict")


def read_document(collector: Collector, document: Any, format: str | None) -> str:
    if isinstance(document, Mapping):
        return _read_object(collector, document, format)
    if any(isinstance(item, Mapping) and "action" in item for item in document):
        collector.whole_rules += parse_rules(document)
        return "rules"
    if any(isinstance(item, Mapping) for item in document):
        frontends.read_bias_preset(collector, document)
        return "sillytavern"
    if any(isinstance(item, list) for item in document):
        return _read_pairs(collector, _pairs(document), format, "multipliers")
    return _read_array(collector, document, format)


def _read_array(collector: Collector, items: list[Any], format: str | None) -> str:
    entries = [(f"entry {n}", item) for n, item in enumerate(items, 1) if item is not None]
    if all(type(item) is int for _, item in entries):
        selector = "ids"
    else:  # among phrases, 1945 is a year
        entries = [(place, str(item) if type(item) is int else item) for place, item in entries]
        texts = [(place, item) for place, item in entries if isinstance(item, str)]
        is_regex = format == "regexes" or (format is None and lines.are_regexes(texts, "array"))
        selector = "regex" if is_regex else "words"
    for place, item in paced(entries, 1024):
        collector.add(place, selector, item)
    return "regexes" if selector == "regex" else "array"


def _read_object(collector: Collector, fields: Mapping[str, Any], format: str | None) -> str:
    saved = fields.get("savedsettings")
    settings = [part for part in (fields, saved) if isinstance(part, Mapping)]
    if kobold := [part for part in settings if part.keys() & _KOBOLD_FIELDS]:
        for part in kobold:
            frontends.read_kobold(collector, part)
        return "kobold"
    if "action" in fields and fields.keys() & SELECTORS and isinstance(fields["action"], str):
        return read_document(collector, [fields], format)
    if fields.keys() & {"logit_bias", *LIST_FIELDS} or isinstance(fields.get("rules"), list):
        return _read_request(collector, dict(fields))
    if all(isinstance(value, int | float) for value in fields.values()):
        pairs = _items(fields)
        if numeric := [p.entry for p in pairs if isinstance(p.entry, str) and p.entry.isdecimal()]:
            collector.warnings.append(
                f"Among phrases, {listed(numeric)} was read as text, not ids."
            )
        return _read_pairs(collector, pairs, format, "biases")
    if len(fields) == 1 and isinstance(inner := next(iter(fields.values())), list):
        (name,) = fields
        if is_title(name.replace("_", " ")):
            return read_document(collector, inner, format)
    raise RequestError(
        f"this object, with the keys {listed(fields)}, is no list that logitsmith knows. Give "
        "the array that holds the entries."
    )


def _read_request(collector: Collector, fields: dict[str, Any]) -> str:
    """A request, an export, or one of SillyTavern's presets, which have the same fields."""
    format, bias = "request", fields.get("logit_bias") or []
    if isinstance(fields.get("banned_tokens"), str):
        frontends.read_ban_box(collector, lines.numbered(fields.pop("banned_tokens")))
        format = "sillytavern"
    collector.whole_rules += [*parse_rules(fields.get("rules") or []), *rules_from_lists(fields)]
    if unread := [k for k in fields if _CONTROL.search(k) and k not in RULE_FIELDS and fields[k]]:
        collector.warnings.append(f"These keys were not read: {listed(unread)}.")
    if isinstance(bias, list) and any(isinstance(item, Mapping) for item in bias):
        frontends.read_bias_preset(collector, bias)
        return "sillytavern"
    pairs = list(zip(*read_logit_bias({**fields, "logit_bias": bias}), strict=True))
    for key, value in pairs:
        place, selector = f"logit_bias, key {quote(key)}", "ids" if type(key) is int else "pieces"
        collector.add(place, selector, key, collector.bias(place, value))
    if texts := [key for key, _ in pairs if isinstance(key, str)]:
        collector.warnings.append(f"logit_bias goes to each token of {listed(texts)}.")
    return format


def _read_pairs(collector: Collector, pairs: list[Pair], format: str | None, usual: str) -> str:
    meaning = format if format in MEANINGS else guess_meaning(collector, pairs, usual=usual)
    add_pairs(collector, pairs, meaning)
    return meaning


def _items(fields: Mapping[str, Any]) -> list[Pair]:
    ids = list(map(frontends.as_id, fields))
    keys = ids if all(type(key) is int for key in ids) else list(fields)
    return [Pair(f"key {quote(k)}", k, v) for k, v in zip(keys, fields.values(), strict=True)]


def _pairs(items: list[Any]) -> list[Pair]:
    for number, item in enumerate(items, 1):
        if not isinstance(item, list) or len(item) != 2 or item[1] is None:
            raise RequestError(f"entry {number}: expected [phrase, number], not {quote(item)}.")
    return [Pair(f"entry {number}", *item) for number, item in enumerate(items, 1)]
