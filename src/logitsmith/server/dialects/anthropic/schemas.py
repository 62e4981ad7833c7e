"""The bodies of Anthropic's routes, for the OpenAPI document."""

from logitsmith.server.dialect import Bodies
from logitsmith.server.dialects.anthropic import requests
from logitsmith.server.openapi.replies import EXTENSION
from logitsmith.server.openapi.requests import EXAMPLE_MESSAGES, EXAMPLE_RULES, generation_fields
from logitsmith.server.openapi.shapes import (
    COUNT,
    FLAG,
    OBJECT,
    TEXT,
    TEXT_OR_NULL,
    TEXTS,
    all_of,
    list_of,
    object_of,
)

_BLOCKS = list_of(object_of({"type": TEXT, "text": TEXT}, "type"))
_CONTENT = {"anyOf": [TEXT, _BLOCKS]}
_TOOL = object_of({"name": TEXT, "description": TEXT, "input_schema": OBJECT}, "name")
_PROMPT = {
    "model": TEXT,
    "system": _CONTENT,
    "messages": list_of(all_of(role={"enum": ["user", "assistant", "system"]}, content=_CONTENT)),
    "tools": list_of(_TOOL),
    "tool_choice": object_of({"type": {"enum": ["auto", "any", "tool", "none"]}, "name": TEXT}),
}


def messages() -> Bodies:
    fields = {
        name: schema for name, schema in generation_fields().items() if name in requests.KNOWN
    }
    fields |= {
        "stream": FLAG,
        "stop_sequences": TEXTS,
        "thinking": requests.Thinking.model_json_schema(),
        "output_config": requests.OutputConfig.model_json_schema(),
    }
    return Bodies(
        request=object_of(_PROMPT | fields, "messages"),
        example={"messages": EXAMPLE_MESSAGES, "max_tokens": 24, "rules": EXAMPLE_RULES},
        reply=all_of(
            id=TEXT,
            type={"const": "message"},
            role={"const": "assistant"},
            model=TEXT,
            content=_BLOCKS,
            stop_reason=TEXT,
            stop_sequence=TEXT_OR_NULL,
            usage=all_of(input_tokens=COUNT, output_tokens=COUNT),
            logitsmith=EXTENSION,
        ),
    )


def count_tokens() -> Bodies:
    return Bodies(
        request=object_of(_PROMPT, "messages"),
        example={"messages": EXAMPLE_MESSAGES},
        reply=all_of(input_tokens=COUNT),
    )
