"""The lists of SillyTavern, Kobold Lite and Vale. Each reader returns its format's name."""

import re
from collections import Counter
from typing import Any

import yaml

from logitsmith.errors import RequestError, quote
from logitsmith.rules.lists.collector import Collector
from logitsmith.rules.lists.syntax import BAR, BLANK, Entry, as_id

ID_LIST = re.compile(r"\[\s*[0-9]{1,18}(?:\s*,\s*[0-9]{1,18})*[\s,]*\]")
KOBOLD_SEPARATOR = "||$||"


def read_sillytavern(collector: Collector, entries: list[Entry]) -> str:
    """Reads the lines of a ban box, or the texts and values of a bias preset."""
    for place, text, value in entries:
        selector, texts = "words", [text]
        if value is BLANK and re.fullmatch('["“].*["”]', text):
            selector, texts = "substrings", [text[1:-1]]
        elif text.startswith("{") and text.endswith("}"):  # verbatim: the tokens of just this text
            selector, texts = "pieces", [text[1:-1]]
        elif ID_LIST.fullmatch(text):
            selector, texts = "ids", [*map(int, re.findall("[0-9]+", text))]
        elif re.match(r"\[\s*[0-9]+\s*[,;. ]", text):
            raise RequestError(f"{place}: {quote(text)} is not a list of ids such as [12, 34].")
        collector.add("sillytavern", (Entry(place, text, value) for text in texts), selector)
    return "sillytavern"


def read_kobold(collector: Collector, settings: dict[str, Any]) -> str:
    bans, biases = settings.get("tokenbans") or "", settings.get("logitbiasdict") or {}
    if not isinstance(bans, str) or not isinstance(biases, dict):
        raise RequestError("tokenbans must be a text and logitbiasdict an object. Save it again.")
    phrases = enumerate(bans.split(KOBOLD_SEPARATOR), 1)
    banned = (Entry(f"tokenbans, entry {n}", text) for n, text in phrases if text.strip())
    biased = (Entry(f"logitbiasdict, key {quote(k)}", as_id(k), v) for k, v in biases.items())
    collector.add("kobold", banned, "substrings")
    return collector.add("kobold", biased, "ids")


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
        swaps = swap if isinstance(swap := rule.get("swap"), list) else [swap]
        if not all(isinstance(pairs, dict) for pairs in swaps):
            raise RequestError('its swap must have lines such as "utilise: use". Correct it.')
        raw, entries = "", [_swap(collector, *pair) for pairs in swaps for pair in pairs.items()]
    elif kind == "existence" and isinstance(tokens, list):
        entries = [Entry(f"token {number}", token) for number, token in enumerate(tokens, 1)]
    else:
        known = "existence (with a list of tokens, or raw) and substitution"
        raise RequestError(f"of Vale's rules, only {known} can be read.")
    if "exceptions" in rule:
        collector.warn("Its exceptions were not read, so the rule covers those too.")
    on = {key for key, value in rule.items() if str(value).lower() in ("true", "yes")}
    flags, edge = "(?i)" * ("ignorecase" in on), r"\b" * ("nonword" not in on)
    for place, token, value in entries or [Entry("raw", "")]:
        if not isinstance(token, str):
            raise RequestError(f"{place}: {quote(token)} is no text. Put it in quotes.")
        bounded = token and f"{edge}(?:{token}){edge}"
        if flags and edge and not raw and re.fullmatch(r"\w(?:[\w' -]*\w)?", token):
            collector.add("vale", [Entry(place, token, value)])
        elif pattern := bounded + raw if "append" in on else raw + bounded:
            collector.add("vale", [Entry(place, flags + pattern, value)], "regex")
    return "vale"


def _swap(collector: Collector, token: str, value: Any) -> Entry:
    """Returns a pattern of a `substitution`, with the first of its values."""
    place = f"swap, key {quote(token)}"
    if not isinstance(value, str):
        raise RequestError(f"{place}: the value {quote(value)} is no text. Put it in quotes.")
    first, *others = re.split(BAR, value)
    if re.search(r"\$\d", first):
        collector.warn("Banned, since a value cannot refer to a group: {}.", token)
        return Entry(place, token)
    if not first:
        collector.warn("Deleted, for want of a preferred word: {}.", token)
    if others:
        collector.warn("The first of the choices in {} is always written.", value)
    return Entry(place, token, first.replace(r"\|", "|"))
