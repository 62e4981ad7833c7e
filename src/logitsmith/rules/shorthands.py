"""Other servers' fields for bans and biases, as far as they can be read without a vocabulary."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from logitsmith.errors import RequestError, quote
from logitsmith.rules.rule import Rule, parse_rule
from logitsmith.vocab.table import is_id

LIST_FIELDS = (
    "allowed_token_ids",
    "custom_token_bans",
    "banned_tokens",
    "bad_words",
    "banned_strings",
)
RULE_FIELDS = ("rules", "logit_bias", "logit_bias_type", *LIST_FIELDS)

_INTEGER = re.compile(r"-?[0-9]{1,100}")


def rules_from_lists(fields: Mapping[str, Any]) -> list[Rule]:
    given = (name for name in LIST_FIELDS if fields.get(name) is not None)
    return [rule for name in given if (rule := _rule(name, fields[name]))]


def keys_are_text(kind: object) -> bool:
    if kind not in (None, "input_ids", "tokens"):
        raise RequestError(
            f'logit_bias_type must be "input_ids" or "tokens", not {quote(kind)}.',
            param="logit_bias_type",
        )
    return kind == "tokens"


def bias_pairs(bias: object, all_text: bool) -> Iterator[tuple[int | str, object]]:
    if isinstance(bias, Mapping):
        for key, value in bias.items():
            is_number = not all_text and type(key) is str and _INTEGER.fullmatch(key)
            yield int(key) if is_number else _key(key, all_text), value
    elif isinstance(bias, list | tuple):
        for pair in bias:
            if not isinstance(pair, list | tuple) or len(pair) != 2:
                raise RequestError(f"each item is a pair [id or text, bias], not {quote(pair)}.")
            yield _key(pair[0], all_text), pair[1]
    elif bias is not None:
        raise RequestError(f'give {{"id": bias}} or [[id or text, bias]], not {quote(bias)}.')


def _key(key: Any, all_text: bool) -> int | str:
    if is_id(key):
        return str(key) if all_text else int(key)
    if isinstance(key, str) and key:
        return key
    raise RequestError(f"a key is a token id or a text, not {quote(key)}.")


def _rule(name: str, given: Any) -> Rule | None:
    if name == "custom_token_bans" and isinstance(given, str):
        parts = (part.strip() for part in given.split(","))
        given = [int(part) if _INTEGER.fullmatch(part) else part for part in parts]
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
