"""The ban and bias lists of SillyTavern and Kobold Lite."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from logitsmith.errors import RequestError, quote
from logitsmith.rules.lists.collector import BAN, Collector, Effect

ID_LIST = re.compile(r"\[\s*[0-9]{1,18}(?:\s*,\s*[0-9]{1,18})*[\s,]*\]")
QUOTED = re.compile(r'["“](.*)["”]')
KOBOLD_SEPARATOR = "||$||"


def read_ban_box(collector: Collector, lines: Iterable[tuple[str, str]]) -> None:
    for place, line in lines:
        if quoted := QUOTED.fullmatch(line):
            collector.add(place, "substrings", quoted[1])
        else:
            _add_text(collector, place, line, BAN)


def read_bias_preset(collector: Collector, items: list[Any]) -> None:
    for number, item in enumerate(items, 1):
        place = f"entry {number}"
        if not isinstance(item, Mapping) or not isinstance(item.get("text"), str):
            raise RequestError(f'{place}: expected {{"text", "value"}}, not {quote(item)}.')
        if text := item["text"].strip():
            _add_text(collector, place, text, collector.bias(place, item.get("value")))


def read_kobold(collector: Collector, settings: Mapping[str, Any]) -> None:
    bans, biases = settings.get("tokenbans") or "", settings.get("logitbiasdict") or {}
    if not isinstance(bans, str) or not isinstance(biases, Mapping):
        raise RequestError("tokenbans must be a text and logitbiasdict an object. Save it again.")
    for number, phrase in enumerate(bans.split(KOBOLD_SEPARATOR), 1):
        if phrase.strip():
            collector.add(f"tokenbans, entry {number}", "substrings", phrase)
    for key, value in biases.items():
        place = f"logitbiasdict, key {quote(key)}"
        collector.add(place, "ids", as_id(key), collector.bias(place, value))


def as_id(key: str) -> int | str:
    return int(key) if re.fullmatch(r"\s*[0-9]{1,18}\s*", key) else key


def _add_text(collector: Collector, place: str, text: str, effect: Effect) -> None:
    if ID_LIST.fullmatch(text):
        for token in re.findall("[0-9]+", text):
            collector.add(place, "ids", int(token), effect)
    elif re.match(r"\[\s*[0-9]+\s*[,;. ]", text):
        raise RequestError(f"{place}: {quote(text)} is not a list of ids such as [12, 34].")
    elif text.startswith("{") and text.endswith("}"):  # verbatim: the tokens of just this text
        collector.add(place, "pieces", text[1:-1], effect)
    else:
        collector.add(place, "words", text, effect)
