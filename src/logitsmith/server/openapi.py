"""Bodies for the OpenAPI document. Those of requests come from the models that validate them."""

from typing import Any

from logitsmith.chat.fields import ChatFields
from logitsmith.decoding.options import Options
from logitsmith.matching.sections import PARTS
from logitsmith.rules.rule import ACTIONS, SELECTORS
from logitsmith.server.dialects import llama_cpp
from logitsmith.server.dialects.openai import Delivery, StreamOptions
from logitsmith.server.dialects.responses_input import Reasoning, ResponseFields, Text
from logitsmith.server.reader import Detokenize, Tokenize

Schema = dict[str, Any]


def _list(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def _object(properties: Schema, *required: str) -> Schema:
    return {"type": "object", "properties": properties, "required": list(required)}


def _all_of(**properties: Schema) -> Schema:
    """An object that has each of these properties."""
    return _object(properties, *properties)


_TEXT: Schema = {"type": "string"}
_TEXTS = _list(_TEXT)
_IDS = _list({"type": "integer", "minimum": 0})
_BIAS = {"anyOf": [{"type": "number", "minimum": -100, "maximum": 100}, {"const": False}]}
_PAIR = {"type": "array", "prefixItems": [{"type": ["integer", "string"]}, _BIAS], "maxItems": 2}
_SCOPE = _list({"enum": list(PARTS)})
_RULE = _object(
    {name: _TEXTS for name in SELECTORS if name != "where"}
    | {"action": {"enum": list(ACTIONS)}, "value": {"type": "number"}}
    | {"ids": _IDS, "chars": _TEXT, "exact": {"type": "boolean"}, "scope": _SCOPE},
    "action",
)
_RULE_FIELDS = {
    "rules": _list(_RULE),
    "rule_sets": _TEXTS,
    "scope": _SCOPE,
    "logit_bias": {"anyOf": [{"type": "object", "additionalProperties": _BIAS}, _list(_PAIR)]},
    "logit_bias_type": {"enum": ["input_ids", "tokens"]},
    "allowed_token_ids": _IDS,
    "custom_token_bans": {"anyOf": [_IDS, _TEXT]},
    "banned_tokens": _list({"type": ["string", "integer"]}),
    "bad_words_ids": _list(_IDS),
} | dict.fromkeys(("bad_words", "banned_phrases", "banned_regex", "banned_strings"), _TEXTS)
_PART = _object({"type": {"const": "text"}, "text": _TEXT}, "type", "text")
_ROLE = {"enum": ["system", "developer", "user", "assistant", "tool"]}
_FUNCTION = _object({"name": _TEXT, "arguments": _TEXT}, "name")
_CALL = _object({"id": _TEXT, "type": {"const": "function"}, "function": _FUNCTION}, "function")
_MESSAGE = {"role": _ROLE, "content": {"anyOf": [_TEXT, _list(_PART), {"type": "null"}]}}
_MESSAGE |= {"reasoning_content": _TEXT, "tool_calls": _list(_CALL), "tool_call_id": _TEXT}
_MESSAGES = _list(_object(_MESSAGE | {"prefix": {"type": "boolean"}}, "role"))
_COUNT: Schema = {"type": "integer"}
_FLAG: Schema = {"type": "boolean"}
_OBJECT: Schema = {"type": "object"}
_TEXT_PART = _object({"type": _TEXT, "text": _TEXT}, "type", "text")
_CONTENT = {"anyOf": [_TEXT, _list(_TEXT_PART)]}
_ITEMS = _list(  # of the Responses API
    {
        "anyOf": [
            _object({"role": _ROLE, "content": _CONTENT}, "role", "content"),
            _object({"type": {"const": "reasoning"}, "content": _CONTENT}, "type"),
            _all_of(type={"const": "function_call"}, call_id=_TEXT, name=_TEXT, arguments=_TEXT),
            _all_of(type={"const": "function_call_output"}, call_id=_TEXT, output=_CONTENT),
        ]
    }
)
_HELLO = [{"role": "user", "content": "What is the capital of France?"}]
_BAN = [{"action": "ban", "words": ["Paris"]}]


def request_bodies() -> dict[str, Schema]:
    """Returns the `requestBody` of each route, by its path."""
    options = Options.model_json_schema()["properties"]
    options |= Delivery.model_json_schema()["properties"]
    options |= {"stream_options": StreamOptions.model_json_schema(), "model": _TEXT, **_RULE_FIELDS}
    options["stop"] = {"anyOf": [_TEXT, _TEXTS]}
    for_chat = {name: schema for name, schema in options.items() if name != "echo"}
    for_chat |= (chat_fields := ChatFields.model_json_schema()["properties"])
    prompts = {"anyOf": [_TEXT, _TEXTS, _IDS, _list(_IDS)]}
    for_llama = {name: schema for name, schema in options.items() if name != "echo"}
    for_llama |= llama_cpp.Delivery.model_json_schema()["properties"]
    for_llama |= {"n_predict": options["max_tokens"], "n_probs": options["top_logprobs"]}
    responding = {name: schema for name, schema in for_chat.items() if name != "n"}
    responding |= ResponseFields.model_json_schema()["properties"]
    responding |= {"text": Text.model_json_schema(), "reasoning": Reasoning.model_json_schema()}
    responding["max_output_tokens"] = responding.pop("max_tokens")
    choosing = {"messages": _MESSAGES, "prompt": {"anyOf": [_TEXT, _IDS]}, "options": _TEXTS}
    choosing["repeatable"] = options["repeatable"]
    bodies = {
        "/v1/chat/completions": (
            _object({"messages": _MESSAGES, **for_chat}, "messages"),
            {"messages": _HELLO, "max_tokens": 24, "rules": _BAN},
        ),
        "/v1/completions": (
            _object({"prompt": prompts, **options}, "prompt"),
            {"prompt": "The capital of France is", "rules": _BAN},
        ),
        "/v1/responses": (
            _object({"input": {"anyOf": [_TEXT, _ITEMS]}, **responding}, "input"),
            {"input": _HELLO[0]["content"], "max_output_tokens": 24, "rules": _BAN},
        ),
        "/completion": (
            _object({"prompt": prompts, **for_llama}, "prompt"),
            {"prompt": "The capital of France is", "n_predict": 16, "rules": _BAN},
        ),
        "/apply-template": (
            _object({"messages": _MESSAGES, **chat_fields}, "messages"),
            {"messages": _HELLO},
        ),
        "/v1/choose": (
            _object(choosing, "options"),
            {"prompt": "The capital of France is", "options": ["Paris", "Lyon"]},
        ),
        "/v1/rules/explain": (_object(_RULE_FIELDS), {"rules": _BAN}),
        "/tokenize": (Tokenize.model_json_schema(), {"content": "Hello", "with_pieces": True}),
        "/detokenize": (Detokenize.model_json_schema(), {"tokens": [100, 200]}),
    }
    return {
        path: {"required": True, "content": {"application/json": {"schema": s, "example": e}}}
        for path, (s, e) in bodies.items()
    }


def reply_bodies() -> dict[str, Schema]:
    """Returns the schema of a route's whole reply, by its path."""
    warning = _all_of(code=_TEXT, param={"type": ["string", "null"]}, message=_TEXT)
    extension = _all_of(warnings=_list(warning), rewinds=_COUNT)
    score = {"id": _COUNT, "token": _TEXT, "logprob": {"type": "number"}, "bytes": _IDS}
    result = _object(  # `response_fields` can leave out any of llama-server's fields
        dict.fromkeys(("content", "model", "prompt", "stopping_word"), _TEXT)
        | dict.fromkeys(("index", "id_slot", "tokens_predicted", "tokens_evaluated"), _COUNT)
        | dict.fromkeys(("stop", "has_new_line", "truncated"), _FLAG)
        | dict.fromkeys(("generation_settings", "timings"), _OBJECT)
        | {
            "tokens": _IDS,
            "tokens_cached": _COUNT,
            "stop_type": {"enum": ["eos", "word", "limit", "none"]},
            "completion_probabilities": _list(
                _all_of(**score, top_logprobs=_list(_all_of(**score)))
            ),
            "logitsmith": extension,
        },
        "logitsmith",
    )
    return {
        "/completion": {"anyOf": [result, _list(result)]},
        "/apply-template": _all_of(prompt=_TEXT, logitsmith=extension),
        "/props": _all_of(
            default_generation_settings=_all_of(params=_OBJECT, n_ctx=_COUNT),
            total_slots=_COUNT,
            **dict.fromkeys(("model_alias", "chat_template", "bos_token", "eos_token"), _TEXT),
        ),
        "/v1/responses": _all_of(
            id=_TEXT,
            object={"const": "response"},
            model=_TEXT,
            status={"enum": ["completed", "incomplete"]},
            incomplete_details={"anyOf": [_all_of(reason=_TEXT), {"type": "null"}]},
            output=_ITEMS,
            usage=_all_of(input_tokens=_COUNT, output_tokens=_COUNT, total_tokens=_COUNT),
            logitsmith=extension,
        ),
    }
