"""Lists in JSON, or as a list in code. Each reader returns the name of the format that it found."""

import json
import math
import re
from collections.abc import Sequence
from typing import Any

from logitsmith.errors import RequestError, listed, quote
from logitsmith.rules.json_form import to_json
from logitsmith.rules.lists import frontends, layouts, modules, patterns
from logitsmith.rules.lists.collector import Collector
from logitsmith.rules.lists.numbers import meaning_of
from logitsmith.rules.lists.syntax import ListEntry, as_id, lines_of
from logitsmith.rules.options import parse_scope
from logitsmith.rules.parsing import parse_rules
from logitsmith.rules.rule import Rule
from logitsmith.rules.selectors.table import SELECTORS
from logitsmith.rules.shorthands import LIST_FIELDS, RULE_FIELDS, read_logit_bias, rules_from_lists

_STARTS_AS_JSON = re.compile(r"""\s*(?:\{\s*["'}]|\[\s*["'\[\]{]|[\[{]\s*?\n)""")
# The keys of a request that may ask for a rule. One of them that is not read gets a warning.
_ASKS_FOR_RULES = re.compile(
    r"(?i)ban|bad|bias|rule|allow|logit|word|phrase|substring|regex"
    r"|^(?:chars|classes|ids|tokens|extra_body)$"
)
_READ_FIELDS = {*RULE_FIELDS} - {"bad_words_ids"}  # which needs a model


def saved_text(rules: Sequence[Rule]) -> str:
    """Returns the text of a rules file."""
    listing = ",\n".join(f"  {json.dumps(rule, ensure_ascii=False)}" for rule in to_json(rules))
    text = f'{{"version": 3, "rules": [\n{listing}\n]}}\n'
    # Unescaped, these two would read as signs of a broken encoding.
    return text.replace("\ufeff", "\\ufeff").replace("\ufffd", "\\ufffd")


def read_document(collector: Collector, text: str, format: str | None) -> str | None:
    """Reads JSON or a list in code. Returns None if the text is not to be read as either."""
    match _parsed(text, must_parse=format not in ("lines", "commas", "regexes")):
        case {"version": 1 | 2 | 3, "rules": rules, **unknown}:  # whatever format is named
            if unknown:
                raise RequestError(f"a rules file has no {listed(unknown)}. Remove that.")
            collector.whole_rules += parse_rules(rules)
            return "rules"
        case {"version": version, "rules": _}:
            raise RequestError(
                f"its version is {quote(version)}, not 1, 2 or 3. Upgrade logitsmith."
            )
        case list() if format == "sillytavern" and frontends.ID_LIST.fullmatch(text.strip()):
            return None  # a ban box of one line
        case list(items) if format not in ("lines", "commas"):
            return read_list(collector, items, format)
        case dict(fields) if format not in ("lines", "commas"):
            return _read_object(collector, fields, format)
    return None


def _parsed(text: str, *, must_parse: bool) -> Any:
    """Returns the text's value, or None. With `must_parse`, what starts as JSON must be JSON."""
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except RequestError:
        raise
    except (ValueError, RecursionError) as error:
        strings = modules.strings_in(text)
        if strings and (must_parse or "\\" not in text):
            return strings
        if must_parse and _STARTS_AS_JSON.match(text):
            where = f"line {error.lineno}: " if isinstance(error, json.JSONDecodeError) else ""
            reason = getattr(error, "msg", "it is too large or too deep")
            fix = "Correct it, or name the format: lines or regexes."
            raise RequestError(f"{where}this is not valid JSON ({reason}). {fix}") from None
        return None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Keeps the stronger of two numbers under one key, and refuses other values that differ.

    JSON's own rule, that the last one wins, could drop a ban.
    """
    fields: dict[str, Any] = {}
    for key, value in pairs:
        earlier = fields.setdefault(key, value)
        if earlier == value:
            continue
        if not isinstance(value, int | float) or not isinstance(earlier, int | float):
            raise RequestError(f"the key {quote(key)} is there twice. Merge the two.")
        fields[key] = max(earlier, value, key=_strength)
    return fields


def _strength(bias: float) -> float:
    return math.inf if bias is False else abs(bias)  # false is a ban


def read_list(collector: Collector, items: list[Any], format: str | None) -> str:
    """Reads an array of rules, of phrases or ids, of pairs, or of SillyTavern's biases."""
    if any(isinstance(item, dict) and "action" in item for item in items):
        collector.whole_rules += parse_rules(items)
        return "rules"
    if all(isinstance(item, list) and len(item) == 1 for item in items):
        items = [item for (item,) in items]
    shape = _shape_of(items)
    entries = [
        _entry(number, item, shape) for number, item in enumerate(items, 1) if item is not None
    ]
    if shape is dict:
        return frontends.read_sillytavern(collector, entries)
    found = meaning_of(collector, entries, format, usual="multipliers") if shape else "array"
    are_ids = found != "replacements" and all(type(entry.text) is int for entry in entries)
    if not are_ids and found != "biases":  # among phrases, 1945 is a year
        entries = [_with_id_as_text(entry) for entry in entries]
    are_texts = not shape and entries and all(type(entry.text) is str for entry in entries)
    if are_texts and patterns.are_regexes(entries, format, otherwise="array"):
        regexes = (
            ListEntry(entry.place, patterns.without_slashes(entry.text)) for entry in entries
        )
        return collector.add("regexes", regexes, "regex")
    return collector.add(found, entries)


def _shape_of(items: list[Any]) -> type | None:
    """Returns `dict` if any item is an object, `list` if any is an array, and otherwise None."""
    types = {type(item) for item in items}
    if dict in types:
        return dict
    if list in types:
        return list
    return None


def _with_id_as_text(entry: ListEntry) -> ListEntry:
    return entry._replace(text=str(entry.text)) if type(entry.text) is int else entry


def _entry(number: int, item: Any, shape: type | None) -> ListEntry:
    """Reads an item of a list of objects (a bias preset), of pairs, or of neither."""
    place = f"entry {number}"
    if shape is dict and isinstance(item, dict) and isinstance(item.get("text"), str):
        return ListEntry(place, item["text"], item.get("value"))
    if shape is list and isinstance(item, list) and len(item) == 2 and item[1] is not None:
        text, value = item
        return ListEntry(place, text, value)
    if shape:
        form = "[phrase, number]" if shape is list else '{"text", "value"}'
        raise RequestError(f"{place}: {quote(item)} is no pair. Write every entry as {form}.")
    return ListEntry(place, item)


def _read_object(collector: Collector, fields: dict[str, Any], format: str | None) -> str:
    """Reads Kobold Lite's settings, one rule, a request, a mapping, or an array under one key."""
    settings = [part for part in (fields, fields.get("savedsettings")) if isinstance(part, dict)]
    kobold = [part for part in settings if part.keys() & {"tokenbans", "logitbiasdict"}]
    if kobold:
        formats = [frontends.read_kobold(collector, part) for part in kobold]
        return formats[0]
    if fields.keys() & SELECTORS.keys() and isinstance(fields.get("action"), str):
        return read_list(collector, [fields], format)
    if fields.keys() & {"logit_bias", *LIST_FIELDS} or isinstance(fields.get("rules"), list):
        return _read_request(collector, fields)
    value_type = str | int | float | None if format == "replacements" else int | float
    if all(isinstance(value, value_type) for value in fields.values()):
        return _read_mapping(collector, fields, format)
    (name, inner), *others = fields.items()
    if not others and isinstance(inner, list) and layouts.heading(name) in ("phrases", "avoided"):
        return read_list(collector, inner, format)
    raise RequestError(
        f"this object, with the keys {listed(fields)}, is no list that logitsmith knows. Give "
        "the array of entries, or for words and their preferred ones name the format: replacements."
    )


def _read_mapping(collector: Collector, fields: dict[str, Any], format: str | None) -> str:
    """Reads an object whose keys are the entries. They are token ids only if all can be."""
    are_ids = format != "replacements" and all(type(as_id(key)) is int for key in fields)
    if not are_ids:
        numeric = [key for key in fields if key.isdecimal()]
        collector.warn("Among phrases, {} was read as text, not ids.", *numeric)
    entries = []
    for key, value in fields.items():
        text = int(key) if are_ids else key
        entries.append(ListEntry(f"key {quote(key)}", text, value))
    found = meaning_of(collector, entries, format, usual="biases")
    return collector.add(found, entries)


def _read_request(collector: Collector, fields: dict[str, Any]) -> str:
    """Reads a request, an export, or one of SillyTavern's presets, which have the same fields."""
    format = "request"
    biases = fields.get("logit_bias") or []
    collector.scope = parse_scope(fields.get("scope"))
    if isinstance(fields.get("banned_tokens"), str):
        format = frontends.read_sillytavern(collector, lines_of(fields.pop("banned_tokens")))
    collector.whole_rules += parse_rules(fields.get("rules") or [])
    collector.whole_rules += rules_from_lists(fields)
    given = [key for key, value in fields.items() if value]
    unread = [key for key in given if _ASKS_FOR_RULES.search(key) and key not in _READ_FIELDS]
    collector.warn("These keys were not read: {}.", *unread)
    if isinstance(biases, list) and any(isinstance(item, dict) for item in biases):
        return read_list(collector, biases, format=None)
    keys, values = read_logit_bias({**fields, "logit_bias": biases})
    texts = [key for key in keys if type(key) is str]
    collector.warn("logit_bias goes to each token of {}.", *texts)
    entries = (
        ListEntry(f"logit_bias, key {quote(key)}", key, value)
        for key, value in zip(keys, values, strict=True)
    )
    return collector.add(format, entries, "pieces")
