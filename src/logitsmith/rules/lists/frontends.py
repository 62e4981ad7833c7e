"""The lists of SillyTavern and Kobold Lite. Each reader returns its format's name."""

import re
from typing import Any

from logitsmith.errors import RequestError, quote
from logitsmith.rules.lists.collector import Collector
from logitsmith.rules.lists.syntax import BLANK, ListEntry, as_id

ID_LIST = re.compile(r"\[\s*[0-9]{1,18}(?:\s*,\s*[0-9]{1,18})*[\s,]*\]")
KOBOLD_SEPARATOR = "||$||"
_MACRO = re.compile(r"\{\{\w+[^{}]*\}\}")  # such as {{char}}, which SillyTavern fills in


def read_sillytavern(
    collector: Collector, entries: list[ListEntry], *, minds_case: bool = True
) -> str:
    """Reads the lines of a ban box, or the texts and values of a bias preset.

    SillyTavern acts on a bare text's tokens, so "Of" leaves "of" alone. `minds_case` is false for
    a list that may only look like a ban box.
    """
    bare = {(entry.text.strip(), str(entry.value)) for entry in entries}
    for place, given, value in entries:
        text = given.strip()
        if given.isspace() or _MACRO.search(text):
            collector.warn("Skipped for being blank or holding a macro: {}.", given)
            continue
        is_exact = False
        selector = "words"
        selected = [text]
        if value is BLANK and re.fullmatch('["“].*["”]', text):
            selector = "substrings"
            selected = [text[1:-1]]
        elif text.startswith("{") and text.endswith("}"):  # verbatim: the tokens of just this text
            selector = "pieces"
            selected = [text[1:-1]]
        elif ID_LIST.fullmatch(text):
            selector = "ids"
            selected = [int(digits) for digits in re.findall("[0-9]+", text)]
        elif re.match(r"\[\s*[0-9]+\s*[,;. ]", text):
            raise RequestError(f"{place}: {quote(text)} is not a list of ids such as [12, 34].")
        elif minds_case and text != text.lower():
            is_exact = (text.lower(), str(value)) not in bare  # or else that entry covers this one
        selections = [ListEntry(place, item, value) for item in selected]
        collector.add("sillytavern", selections, selector, exact=is_exact)
    return "sillytavern"


def read_kobold(collector: Collector, settings: dict[str, Any]) -> str:
    """Reads the banned phrases and the token biases of Kobold Lite's saved settings."""
    bans = settings.get("tokenbans") or ""
    biases = settings.get("logitbiasdict") or {}
    if not isinstance(bans, str) or not isinstance(biases, dict):
        raise RequestError("tokenbans must be a text and logitbiasdict an object. Save it again.")
    banned = [
        ListEntry(f"tokenbans, entry {number}", text)
        for number, text in enumerate(bans.split(KOBOLD_SEPARATOR), 1)
        if text.strip()
    ]
    biased = (
        ListEntry(f"logitbiasdict, key {quote(key)}", as_id(key), bias)
        for key, bias in biases.items()
    )
    collector.add("kobold", banned, "substrings")
    return collector.add("kobold", biased, "ids")
