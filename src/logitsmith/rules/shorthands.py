"""Other servers' fields for bans and biases, as far as they can be read without a vocabulary."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from logitsmith.errors import RequestError, blame, quote
from logitsmith.rules.parsing import parse_rule
from logitsmith.rules.rule import Rule
from logitsmith.vocab.table import is_id

# The selector that each field stands for.
_TEXT_FIELDS = {
    "bad_words": "words",
    "banned_phrases": "words",
    "banned_strings": "substrings",
    "banned_regex": "regex",
}
LIST_FIELDS = ("allowed_token_ids", "custom_token_bans", "banned_tokens", *_TEXT_FIELDS)
RULE_FIELDS = ("rules", "scope", "logit_bias", "logit_bias_type", "bad_words_ids", *LIST_FIELDS)

_INTEGER = re.compile(r"-?[0-9]{1,100}")


def rules_from_lists(fields: Mapping[str, Any]) -> list[Rule]:
    """Returns a rule for each of the `LIST_FIELDS` that is given."""
    rules = (_rule(name, fields[name]) for name in LIST_FIELDS if fields.get(name) is not None)
    return [rule for rule in rules if rule]


def read_logit_bias(fields: Mapping[str, Any]) -> tuple[list[int | str], list[Any]]:
    """Returns the keys of `logit_bias`, each a token id or a text, and their unchecked values."""
    bias = fields.get("logit_bias")
    kind = fields.get("logit_bias_type")
    if kind not in (None, "input_ids", "tokens"):
        message = f'logit_bias_type must be "input_ids" or "tokens", not {quote(kind)}.'
        raise RequestError(message, param="logit_bias_type")
    all_text = kind == "tokens"
    if bias is None:
        return [], []
    with blame("logit_bias"):
        if isinstance(bias, Mapping):
            return _keys_of_object(bias, all_text), list(bias.values())
        if not isinstance(bias, list | tuple):
            raise RequestError(f'give {{"id": bias}} or [[id or text, bias]], not {quote(bias)}.')
        for pair in bias:
            if not isinstance(pair, list | tuple) or len(pair) != 2:
                raise RequestError(f"each item is a pair [id or text, bias], not {quote(pair)}.")
        return [_key(key, all_text) for key, _ in bias], [value for _, value in bias]


def _keys_of_object(bias: Mapping[Any, Any], all_text: bool) -> list[int | str]:
    """JSON's keys are strings, so one that spells a whole number is an id, unless `all_text`."""
    if all_text:
        return [_key(key, all_text) for key in bias]
    if _are_ids(bias):
        return list(map(int, bias))
    return [
        int(key) if type(key) is str and _INTEGER.fullmatch(key) else _key(key, all_text)
        for key in bias
    ]


def _are_ids(keys: Collection[Any]) -> bool:
    """Tells for all the keys at once, since there may be one for every token."""
    if set(map(type, keys)) != {str} or not all(0 < size < 10 for size in set(map(len, keys))):
        return False
    digits = "".join(keys)
    return digits.isascii() and digits.isdigit()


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
    selector = _TEXT_FIELDS.get(name, "ids")
    return parse_rule({"action": action, selector: entries}, name)
