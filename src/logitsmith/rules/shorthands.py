"""Other servers' fields that hold a list to ban or allow. They need no vocabulary."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from logitsmith.rules.rule import Rule, parse_rule

LIST_FIELDS = (
    "allowed_token_ids",
    "custom_token_bans",
    "banned_tokens",
    "bad_words",
    "banned_strings",
)
INTEGER = re.compile(r"-?[0-9]{1,100}")


def rules_from_lists(fields: Mapping[str, Any]) -> list[Rule]:
    given = (name for name in LIST_FIELDS if fields.get(name) is not None)
    return [rule for name in given if (rule := _rule(name, fields[name]))]


def _rule(name: str, given: Any) -> Rule | None:
    if name == "custom_token_bans" and isinstance(given, str):
        parts = (part.strip() for part in given.split(","))
        given = [int(part) if INTEGER.fullmatch(part) else part for part in parts]
    elif isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        given = [given]
    entries = [entry for entry in given if entry is not None and entry != ""]
    if name == "banned_tokens":
        texts = [entry for entry in entries if isinstance(entry, str)]
        ids = [entry for entry in entries if not isinstance(entry, str)]
        return parse_rule({"action": "ban", "substrings": texts, "ids": ids}, name)
    action = "only" if name == "allowed_token_ids" else "ban"
    selector = {"bad_words": "words", "banned_strings": "substrings"}.get(name, "ids")
    return parse_rule({"action": action, selector: entries}, name)
