"""The lists of SillyTavern, Kobold Lite and Vale. Each reader returns its format's name."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import yaml

from logitsmith.errors import RequestError, quote
from logitsmith.rules.lists.collector import BAN, Collector
from logitsmith.rules.lists.numbers import bias
from logitsmith.rules.lists.replacements import replacing
from logitsmith.rules.lists.syntax import Line, as_id
from logitsmith.rules.rule import Rule

ID_LIST = re.compile(r"\[\s*[0-9]{1,18}(?:\s*,\s*[0-9]{1,18})*[\s,]*\]")
# Quotes that show a ban box. Others may be there only to hold a comma, as in CSV.
BOX_QUOTED = re.compile(r'["“](?:[^,;"]*| [^"]*|[^"]* )["”]')
KOBOLD_SEPARATOR = "||$||"
VALE_RULE = re.compile(r"""(?m)^extends:[^\S\n]*["']?\w""")


def read_ban_box(collector: Collector, lines: Iterable[Line]) -> str:
    for place, line in lines:
        if quoted := re.fullmatch('["“](.*)["”]', line):
            collector.add(place, "substrings", quoted[1])
        else:
            _add_text(collector, place, line, BAN)
    return "sillytavern"


def read_bias_preset(collector: Collector, items: list[Any]) -> str:
    for number, item in enumerate(items, 1):
        place = f"entry {number}"
        if not isinstance(item, Mapping) or not isinstance(item.get("text"), str):
            raise RequestError(f'{place}: expected {{"text", "value"}}, not {quote(item)}.')
        if text := item["text"].strip():
            _add_text(collector, place, text, bias(collector, place, item.get("value")))
    return "sillytavern"


def read_kobold(collector: Collector, settings: Mapping[str, Any]) -> str:
    bans, biases = settings.get("tokenbans") or "", settings.get("logitbiasdict") or {}
    if not isinstance(bans, str) or not isinstance(biases, Mapping):
        raise RequestError("tokenbans must be a text and logitbiasdict an object. Save it again.")
    for number, phrase in enumerate(bans.split(KOBOLD_SEPARATOR), 1):
        if phrase.strip():
            collector.add(f"tokenbans, entry {number}", "substrings", phrase)
    for key, value in biases.items():
        place = f"logitbiasdict, key {quote(key)}"
        collector.add(place, "ids", as_id(key), bias(collector, place, value))
    return "kobold"


def read_vale(collector: Collector, text: str) -> str:
    """Reads an `existence` or a `substitution` rule. Both have patterns between word edges."""
    try:
        rule = yaml.load(text, yaml.BaseLoader)  # which keeps `no` and `1.10` as text
        kind, raw, tokens = rule["extends"], "".join(rule.get("raw", ())), rule.get("tokens", [])
    except (yaml.YAMLError, KeyError, TypeError, RecursionError) as error:
        raise RequestError(f"it is no valid Vale rule ({' '.join(str(error).split())}).") from None
    keys = Counter(re.findall(r"""(?m)^["']?(\w+)["']? *:""", text))
    if twice := [key for key in keys if keys[key] > 1]:  # YAML would keep only the last
        raise RequestError(f"the key {quote(twice[0])} is there twice. Merge the two.")
    if kind == "substitution":
        raw, entries = "", _swaps(collector, rule.get("swap"))
    elif kind == "existence" and isinstance(tokens, list):
        entries = [(token, BAN) for token in tokens]
    else:
        raise RequestError(
            "of Vale's rules, only existence (with a list of tokens, or raw) and substitution are "
            "read."
        )
    if "exceptions" in rule:
        collector.warn("Its exceptions were not read, so the rule covers those too.")
    on = {key for key, value in rule.items() if str(value).lower() in ("true", "yes")}
    flags, edge = "(?i)" * ("ignorecase" in on), r"\b" * ("nonword" not in on and bool(entries))
    for number, (token, action) in enumerate(entries or [("", BAN)] * bool(raw), 1):
        if flags and edge and not raw and re.fullmatch(r"\w(?:[\w' -]*\w)?", str(token)):
            collector.add(f"token {number}", "words", token, action)
        elif isinstance(token, str):
            parts = [raw, f"{edge}(?:{token}){edge}" if token else ""]
            pattern = "".join(parts[::-1] if "append" in on else parts)
            collector.add(f"token {number}", "regex", pattern and flags + pattern, action)
        else:
            raise RequestError(f"token {number}: {quote(token)} is no text. Put it in quotes.")
    return "vale"


def _swaps(collector: Collector, swap: Any) -> list[tuple[str, Rule]]:
    """Returns each pattern of a `substitution`, and what is done to its matches."""
    maps: list[Any] = swap if isinstance(swap, list) else [swap]
    if not all(isinstance(pairs, Mapping) for pairs in maps):
        raise RequestError('its swap must have lines such as "utilise: use". Correct it.')
    entries = []
    for token, value in (pair for pairs in maps for pair in pairs.items()):
        place = f"swap, key {quote(token)}"
        first, *others = re.split(r"(?<!\\)\|", replacing(place, value).effect.value)
        if re.search(r"\$\d", first):
            collector.warn("Banned, since a value cannot refer to a group: {}.", token)
            entries.append((token, BAN))
            continue
        if not first:
            collector.warn("Deleted, for want of a preferred word: {}.", token)
        if others:
            collector.warn("The first of the choices in {} is always written.", value)
        entries.append((token, replacing(place, first.replace(r"\|", "|"))))
    return entries


def _add_text(collector: Collector, place: str, text: str, effect: Rule) -> None:
    if ID_LIST.fullmatch(text):
        for token in re.findall("[0-9]+", text):
            collector.add(place, "ids", int(token), effect)
    elif re.match(r"\[\s*[0-9]+\s*[,;. ]", text):
        raise RequestError(f"{place}: {quote(text)} is not a list of ids such as [12, 34].")
    elif text.startswith("{") and text.endswith("}"):  # verbatim: the tokens of just this text
        collector.add(place, "pieces", text[1:-1], effect)
    else:
        collector.add(place, "words", text, effect)
