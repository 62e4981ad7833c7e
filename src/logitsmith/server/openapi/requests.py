"""The bodies of requests. Their fields come from the models that validate them."""

from logitsmith.chat.fields import ChatFields
from logitsmith.decoding.options import Options
from logitsmith.rules.json_form import rule_schema
from logitsmith.server.dialects import llama_cpp
from logitsmith.server.dialects.openai import Delivery, StreamOptions
from logitsmith.server.dialects.responses_input import Reasoning, ResponseFields, Text
from logitsmith.server.openapi.shapes import (
    IDS,
    ITEMS,
    MESSAGES,
    RULE_FIELDS,
    TEXT,
    TEXTS,
    Schema,
    list_of,
    object_of,
)
from logitsmith.server.reader import Detokenize, Tokenize

_HELLO = [{"role": "user", "content": "What is the capital of France?"}]
_BAN = [{"action": "ban", "words": ["Paris"]}]


def request_bodies() -> dict[str, Schema]:
    """Returns the `requestBody` of each route, by its path."""
    rule_fields = {"rules": list_of(rule_schema()), **RULE_FIELDS}
    options = Options.model_json_schema()["properties"]
    options |= Delivery.model_json_schema()["properties"]
    options |= {"stream_options": StreamOptions.model_json_schema(), "model": TEXT, **rule_fields}
    options["stop"] = {"anyOf": [TEXT, TEXTS]}
    without_echo = {name: schema for name, schema in options.items() if name != "echo"}
    for_chat = without_echo | (chat_fields := ChatFields.model_json_schema()["properties"])
    prompts = {"anyOf": [TEXT, TEXTS, IDS, list_of(IDS)]}
    for_llama = without_echo | llama_cpp.Delivery.model_json_schema()["properties"]
    for_llama |= {"n_predict": options["max_tokens"], "n_probs": options["top_logprobs"]}
    responding = {name: schema for name, schema in for_chat.items() if name != "n"}
    responding |= ResponseFields.model_json_schema()["properties"]
    responding |= {"text": Text.model_json_schema(), "reasoning": Reasoning.model_json_schema()}
    responding["max_output_tokens"] = responding.pop("max_tokens")
    choosing = {"messages": MESSAGES, "prompt": {"anyOf": [TEXT, IDS]}, "options": TEXTS}
    choosing["repeatable"] = options["repeatable"]
    bodies = {
        "/v1/chat/completions": (
            object_of({"messages": MESSAGES, **for_chat}, "messages"),
            {"messages": _HELLO, "max_tokens": 24, "rules": _BAN},
        ),
        "/v1/completions": (
            object_of({"prompt": prompts, **options}, "prompt"),
            {"prompt": "The capital of France is", "rules": _BAN},
        ),
        "/v1/responses": (
            object_of({"input": {"anyOf": [TEXT, ITEMS]}, **responding}, "input"),
            {"input": _HELLO[0]["content"], "max_output_tokens": 24, "rules": _BAN},
        ),
        "/completion": (
            object_of({"prompt": prompts, **for_llama}, "prompt"),
            {"prompt": "The capital of France is", "n_predict": 16, "rules": _BAN},
        ),
        "/apply-template": (
            object_of({"messages": MESSAGES, **chat_fields}, "messages"),
            {"messages": _HELLO},
        ),
        "/v1/choose": (
            object_of(choosing, "options"),
            {"prompt": "The capital of France is", "options": ["Paris", "Lyon"]},
        ),
        "/v1/rules/explain": (object_of(rule_fields), {"rules": _BAN}),
        "/tokenize": (Tokenize.model_json_schema(), {"content": "Hello", "with_pieces": True}),
        "/detokenize": (Detokenize.model_json_schema(), {"tokens": [100, 200]}),
    }
    return {
        path: {"required": True, "content": {"application/json": {"schema": s, "example": e}}}
        for path, (s, e) in bodies.items()
    }
