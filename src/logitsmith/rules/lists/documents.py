"""Lists in JSON, or as a list in code. Each reader returns the name of the format that it found."""

import ast
import json
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from logitsmith.errors import RequestError, listed, quote
from logitsmith.pacing import paced
from logitsmith.rules.lists import frontends, layouts, lines
from logitsmith.rules.lists.collector import Collector
from logitsmith.rules.lists.numbers import MEANINGS, Pair, add_pairs, bias, guess_meaning
from logitsmith.rules.lists.replacements import add_swaps
from logitsmith.rules.lists.syntax import as_id, numbered
from logitsmith.rules.rule import SELECTORS, Rule, parse_rules, parse_scope, to_json
from logitsmith.rules.shorthands import LIST_FIELDS, RULE_FIELDS, read_logit_bias, rules_from_lists

_VERSIONS = (1, 2)  # of the files that `Rules.save` writes

_STARTS_AS_JSON = re.compile(r"""\s*(?:\{\s*["'}]|\[\s*["'\[\]{]|[\[{]\s*?\n)""")
_ESCAPE = r"""\\["']|\\u[0-9a-fA-F]{4}"""  # any other may belong to a pattern
_STRING = rf""""(?:[^"\\\n]|{_ESCAPE})*+"|'(?:[^'\\\n]|{_ESCAPE})*+'"""
_GAP = r"(?:\s|#.*+|//.*+)*+"
_LIST_IN_CODE = re.compile(rf"\s*\[(?:{_GAP}(?:{_STRING}){_GAP}(?:,|(?=\])))++{_GAP}\];?\s*")
_CONTROL = re.compile(
    r"(?i)ban|bad|bias|rule|allow|logit|word|phrase|substring|regex"
    r"|^(?:chars|classes|ids|tokens|extra_body)$"
)
_READ = {*RULE_FIELDS} - {"bad_words_ids"}  # which needs a model


def saved_text(rules: Sequence[Rule]) -> str:
    """Returns a rules file, of the lowest version that holds them, for older releases to read."""
    version = 1 if all(map(Rule.is_version_1, rules)) else 2
    listing = ",\n".join(f"  {json.dumps(rule, ensure_ascii=False)}" for rule in to_json(rules))
    text = f'{{"version": {version}, "rules": [\n{listing}\n]}}\n'
    # Unescaped, these two would read as signs of a broken encoding.
    return text.replace("\ufeff", "\\ufeff").replace("\ufffd", "\\ufffd")


def read_document(collector: Collector, text: str, format: str | None) -> str | None:
    """Returns None if the text is no document, or is not to be read as one."""
    document = _parsed(text, must_parse=format not in ("lines", "commas", "regexes"))
    if isinstance(document, Mapping) and document.keys() >= {"version", "rules"}:
        return _read_saved(collector, document)  # whatever format was named for the lists beside it
    is_ban_box = format == "sillytavern" and frontends.ID_LIST.fullmatch(text.strip())
    if not isinstance(document, list | dict) or is_ban_box or format in ("lines", "commas"):
        return None
    return (_read_list if isinstance(document, list) else _read_object)(collector, document, format)


def _parsed(text: str, *, must_parse: bool) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except RequestError:
        raise
    except (ValueError, RecursionError) as error:
        if (must_parse or "\\" not in text) and _LIST_IN_CODE.fullmatch(text):
            strings = filter(None, re.findall(f"#.*|//.*|({_STRING})", text))
            # By way of JSON, which joins the halves that JavaScript writes for an emoji.
            return json.loads(json.dumps([ast.literal_eval(s) for s in paced(strings, 1024)]))
        if must_parse and _STARTS_AS_JSON.match(text):
            where = f"line {error.lineno}: " if isinstance(error, json.JSONDecodeError) else ""
            reason = getattr(error, "msg", "it is too large or too deep")
            fix = "Correct it, or name the format: lines or regexes."
            raise RequestError(f"{where}this is not valid JSON ({reason}). {fix}") from None
        return None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON's own rule, that the last one wins, could drop a ban."""
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if fields.setdefault(key, value) != value:
            if not isinstance(value, int | float) or not isinstance(fields[key], int | float):
                raise RequestError(f"the key {quote(key)} is there twice. Merge the two.")
            fields[key] = max(fields[key], value, key=lambda v: math.inf if v is False else abs(v))
    return fields


def _read_saved(collector: Collector, document: Mapping[str, Any]) -> str:
    if document["version"] not in _VERSIONS:
        raise RequestError(
            f"its version is {quote(document['version'])}, and this logitsmith reads up to "
            f"version {_VERSIONS[-1]}. Upgrade logitsmith."
        )
    if unknown := document.keys() - {"version", "rules"}:
        raise RequestError(f'a rules file has only "version" and "rules", not {listed(unknown)}.')
    collector.whole_rules, collector.is_saved_file = list(parse_rules(document["rules"])), True
    return "rules"


def _read_list(collector: Collector, items: Any, format: str | None) -> str:
    if any(isinstance(item, Mapping) and "action" in item for item in items):
        collector.whole_rules += parse_rules(items)
        return "rules"
    if any(isinstance(item, Mapping) for item in items):
        return frontends.read_bias_preset(collector, items)
    if all(isinstance(item, list) and len(item) == 1 for item in items):
        items = [item for (item,) in items]
    entries = [(f"entry {n}", item) for n, item in enumerate(items, 1) if item is not None]
    if any(isinstance(item, list) for item in items):
        return _read_pairs(collector, [_pair(*entry) for entry in entries], format, "multipliers")
    if all(type(item) is int for _, item in entries):
        collector.add_all("ids", entries)
        return "array"
    # Among phrases, 1945 is a year.
    entries = [(at, str(item) if type(item) is int else item) for at, item in entries]
    are_texts = all(isinstance(item, str) for _, item in entries)
    if are_texts and lines.are_regexes(entries, format, "array"):
        collector.add_all("regex", ((at, lines.without_slashes(item)) for at, item in entries))
        return "regexes"
    collector.add_all("words", entries)
    return "array"


def _read_object(collector: Collector, fields: Any, format: str | None) -> str:
    settings = [part for part in (fields, fields.get("savedsettings")) if isinstance(part, Mapping)]
    if kobold := [part for part in settings if part.keys() & {"tokenbans", "logitbiasdict"}]:
        for part in kobold:
            frontends.read_kobold(collector, part)
        return "kobold"
    if fields.keys() & SELECTORS and isinstance(fields.get("action"), str):
        return _read_list(collector, [fields], format)
    if fields.keys() & {"logit_bias", *LIST_FIELDS} or isinstance(fields.get("rules"), list):
        return _read_request(collector, dict(fields))
    if format == "replacements" and all(isinstance(v, str | None) for v in fields.values()):
        return add_swaps(collector, ((f"key {quote(k)}", k, v) for k, v in fields.items()))
    if all(isinstance(value, int | float) for value in fields.values()):
        are_ids = all(type(as_id(key)) is int for key in fields)
        numeric = [key for key in fields if key.isdecimal() and not are_ids]
        collector.warn("Among phrases, {} was read as text, not ids.", *numeric)
        pairs = [Pair(f"key {quote(k)}", int(k) if are_ids else k, v) for k, v in fields.items()]
        return _read_pairs(collector, pairs, format, "biases")
    (name, inner), *others = fields.items()
    if not others and isinstance(inner, list) and layouts.heading(name) in ("phrases", "avoided"):
        return _read_list(collector, inner, format)
    raise RequestError(
        f"this object, with the keys {listed(fields)}, is no list that logitsmith knows. Give "
        "the array that holds the entries. If it maps words to preferred ones, name the format: "
        "replacements."
    )


def _read_request(collector: Collector, fields: dict[str, Any]) -> str:
    """A request, an export, or one of SillyTavern's presets, which have the same fields."""
    format, biases = "request", fields.get("logit_bias") or []
    collector.scope = parse_scope(fields.get("scope"))
    if isinstance(fields.get("banned_tokens"), str):
        format = frontends.read_ban_box(collector, numbered(fields.pop("banned_tokens")))
    collector.whole_rules += [*parse_rules(fields.get("rules") or []), *rules_from_lists(fields)]
    unread = [key for key in fields if _CONTROL.search(key) and key not in _READ and fields[key]]
    collector.warn("These keys were not read: {}.", *unread)
    if isinstance(biases, list) and any(isinstance(item, Mapping) for item in biases):
        return frontends.read_bias_preset(collector, biases)
    for key, value in zip(*read_logit_bias({**fields, "logit_bias": biases}), strict=True):
        place, selector = f"logit_bias, key {quote(key)}", "ids" if type(key) is int else "pieces"
        collector.add(place, selector, key, bias(collector, place, value))
        if selector == "pieces":
            collector.warn("logit_bias goes to each token of {}.", key)
    return format


def _read_pairs(collector: Collector, pairs: list[Pair], format: str | None, usual: str) -> str:
    if format == "replacements":
        return add_swaps(collector, pairs)
    meaning = format if format in MEANINGS else guess_meaning(collector, pairs, usual=usual)
    add_pairs(collector, pairs, meaning)
    return meaning


def _pair(place: str, item: Any) -> Pair:
    if not isinstance(item, list) or len(item) != 2 or item[1] is None:
        fix = "Write every entry as [phrase, number], or every one as a phrase alone"
        raise RequestError(f"{place}: {quote(item)} is no pair. {fix}.")
    return Pair(place, *item)
