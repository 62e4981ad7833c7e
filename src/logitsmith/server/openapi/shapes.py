"""The JSON Schemas that requests and replies are built from."""

from typing import Any

from logitsmith.api.parts import SCOPE_NAMES
from logitsmith.rules.json_form import rule_schema

Schema = dict[str, Any]


def list_of(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def object_of(properties: Schema, *required: str) -> Schema:
    return {"type": "object", "properties": properties, "required": list(required)}


def all_of(**properties: Schema) -> Schema:
    """An object that has each of these properties."""
    return object_of(properties, *properties)


TEXT: Schema = {"type": "string"}
TEXTS = list_of(TEXT)
IDS = list_of({"type": "integer", "minimum": 0})
_BIAS = {"anyOf": [{"type": "number", "minimum": -100, "maximum": 100}, {"const": False}]}
_PAIR = {"type": "array", "prefixItems": [{"type": ["integer", "string"]}, _BIAS], "maxItems": 2}
_SCOPE = list_of({"enum": list(SCOPE_NAMES)})
_BESIDE_RULES = {
    "rule_sets": TEXTS,
    "scope": _SCOPE,
    "logit_bias": {"anyOf": [{"type": "object", "additionalProperties": _BIAS}, list_of(_PAIR)]},
    "logit_bias_type": {"enum": ["input_ids", "tokens"]},
    "allowed_token_ids": IDS,
    "custom_token_bans": {"anyOf": [IDS, TEXT]},
    "banned_tokens": list_of({"type": ["string", "integer"]}),
    "bad_words_ids": list_of(IDS),
} | dict.fromkeys(("bad_words", "banned_phrases", "banned_regex", "banned_strings"), TEXTS)
_PART = object_of({"type": {"const": "text"}, "text": TEXT}, "type", "text")
ROLE = {"enum": ["system", "developer", "user", "assistant", "tool"]}
_FUNCTION = object_of({"name": TEXT, "arguments": TEXT}, "name")
CALL = object_of({"id": TEXT, "type": {"const": "function"}, "function": _FUNCTION}, "function")
MESSAGE = {"role": ROLE, "content": {"anyOf": [TEXT, list_of(_PART), {"type": "null"}]}}
MESSAGE |= {"reasoning_content": TEXT, "tool_calls": list_of(CALL), "tool_call_id": TEXT}
MESSAGES = list_of(object_of(MESSAGE | {"prefix": {"type": "boolean"}}, "role"))
COUNT: Schema = {"type": "integer"}
FLAG: Schema = {"type": "boolean"}
OBJECT: Schema = {"type": "object"}
NUMBER: Schema = {"type": "number"}
TEXT_OR_NULL: Schema = {"type": ["string", "null"]}


def rule_fields() -> Schema:
    """Returns the schemas of the fields that carry rules, by name."""
    return {"rules": list_of(rule_schema()), **_BESIDE_RULES}
