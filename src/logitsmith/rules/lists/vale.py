"""The rule files of Vale, a linter for prose."""

import re
from collections import Counter
from typing import Any

import yaml

from logitsmith.errors import RequestError, quote
from logitsmith.rules.lists.collector import Collector
from logitsmith.rules.lists.syntax import BAR, ListEntry

_PLAIN_PHRASE = re.compile(r"\w(?:[\w' -]*\w)?")


def read_vale(collector: Collector, text: str) -> str:
    """Reads an `existence` or a `substitution` rule, and returns the format's name.

    Both have patterns, which Vale calls tokens, between word edges.
    """
    try:
        rule = yaml.load(text, yaml.BaseLoader)  # which keeps `no` and `1.10` as text
        kind = rule["extends"]
        raw = "".join(rule.get("raw", ()))  # a pattern that is joined to each token
        tokens = rule.get("tokens", [])
    except (yaml.YAMLError, KeyError, TypeError, RecursionError) as error:
        cause = " ".join(str(error).split())
        raise RequestError(f"it is no valid Vale rule ({cause}).") from None
    _check_no_repeated_key(text)
    if kind == "substitution":
        raw = ""
        entries = _substitutions(collector, rule.get("swap"))
    elif kind == "existence" and isinstance(tokens, list):
        entries = [ListEntry(f"token {number}", token) for number, token in enumerate(tokens, 1)]
    else:
        known = "existence (with a list of tokens, or raw) and substitution"
        raise RequestError(f"of Vale's rules, only {known} can be read.")
    if "exceptions" in rule:
        collector.warn("Its exceptions were not read, so the rule covers those too.")
    options = {key for key, value in rule.items() if str(value).lower() in ("true", "yes")}
    for entry in entries or [ListEntry("raw", "")]:
        _add_token(collector, entry, raw, options)
    return "vale"


def _check_no_repeated_key(text: str) -> None:
    """Refuses a key that is there twice, of which YAML would keep only the last."""
    keys = Counter(re.findall(r"""(?m)^["']?(\w+)["']? *:""", text))
    for key, count in keys.items():
        if count > 1:
            raise RequestError(f"the key {quote(key)} is there twice. Merge the two.")


def _add_token(collector: Collector, entry: ListEntry, raw: str, options: set[str]) -> None:
    """Adds a token as a phrase if that means the same, and otherwise as a pattern."""
    token = entry.text
    if not isinstance(token, str):
        raise RequestError(f"{entry.place}: {quote(token)} is no text. Put it in quotes.")
    ignores_case = "ignorecase" in options
    has_edges = "nonword" not in options
    if ignores_case and has_edges and not raw and _PLAIN_PHRASE.fullmatch(token):
        collector.add("vale", [entry])
        return
    edge = r"\b" if has_edges else ""
    bounded = f"{edge}(?:{token}){edge}" if token else ""
    pattern = (bounded + raw) if "append" in options else (raw + bounded)
    if pattern:
        flags = "(?i)" if ignores_case else ""
        collector.add("vale", [entry._replace(text=flags + pattern)], "regex")


def _substitutions(collector: Collector, swap: Any) -> list[ListEntry]:
    """Reads `swap`, which is a mapping from tokens to their values, or a list of such."""
    mappings = swap if isinstance(swap, list) else [swap]
    if not all(isinstance(mapping, dict) for mapping in mappings):
        raise RequestError('its swap must have lines such as "utilise: use". Correct it.')
    entries = []
    for mapping in mappings:
        for token, value in mapping.items():
            entries.append(_substitution(collector, token, value))
    return entries


def _substitution(collector: Collector, token: str, value: Any) -> ListEntry:
    """Returns a token with the first of its values."""
    place = f"swap, key {quote(token)}"
    if not isinstance(value, str):
        raise RequestError(f"{place}: the value {quote(value)} is no text. Put it in quotes.")
    first, *others = re.split(BAR, value)
    if re.search(r"\$\d", first):
        collector.warn("Banned, since a value cannot refer to a group: {}.", token)
        return ListEntry(place, token)
    if not first:
        collector.warn("Deleted, for want of a preferred word: {}.", token)
    if others:
        collector.warn("The first of the choices in {} is always written.", value)
    return ListEntry(place, token, first.replace(r"\|", "|"))
