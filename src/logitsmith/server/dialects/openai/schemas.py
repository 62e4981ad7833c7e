"""The bodies of OpenAI's routes, for the OpenAPI document."""

from logitsmith.chat.fields import ChatFields
from logitsmith.server.dialect import Bodies
from logitsmith.server.dialects.openai.choices import StreamFields, StreamOptions
from logitsmith.server.dialects.openai.responses_input import Reasoning, ResponseFields, Text
from logitsmith.server.openapi.replies import EXTENSION
from logitsmith.server.openapi.requests import (
    EXAMPLE_MESSAGES,
    EXAMPLE_PROMPT,
    EXAMPLE_QUESTION,
    EXAMPLE_RULES,
    fields_of,
    generation_fields,
)
from logitsmith.server.openapi.shapes import (
    CALL,
    COUNT,
    IDS,
    MESSAGES,
    ROLE,
    TEXT,
    TEXT_OR_NULL,
    TEXTS,
    Schema,
    all_of,
    list_of,
    object_of,
)

PROMPTS = {"anyOf": [TEXT, TEXTS, IDS, list_of(IDS)]}

_MODEL = all_of(id=TEXT, object={"const": "model"})
_REPLY_MESSAGE = object_of(
    {
        "role": {"const": "assistant"},
        "content": TEXT_OR_NULL,
        "refusal": TEXT_OR_NULL,
        "reasoning_content": TEXT,
        "tool_calls": list_of(CALL),
    },
    "role",
    "content",
)
# The Responses API has a list of items in place of messages.
_ITEM_CONTENT = {"anyOf": [TEXT, list_of(all_of(type=TEXT, text=TEXT))]}
_ITEMS = list_of(
    {
        "anyOf": [
            all_of(role=ROLE, content=_ITEM_CONTENT),
            object_of({"type": {"const": "reasoning"}, "content": _ITEM_CONTENT}, "type"),
            all_of(type={"const": "function_call"}, call_id=TEXT, name=TEXT, arguments=TEXT),
            all_of(type={"const": "function_call_output"}, call_id=TEXT, output=_ITEM_CONTENT),
        ]
    }
)


def stream_fields() -> Schema:
    return fields_of(StreamFields) | {"stream_options": StreamOptions.model_json_schema()}


def chat() -> Bodies:
    fields = generation_fields(without=["echo"]) | stream_fields() | fields_of(ChatFields)
    return Bodies(
        request=object_of({"messages": MESSAGES, **fields}, "messages"),
        example={"messages": EXAMPLE_MESSAGES, "max_tokens": 24, "rules": EXAMPLE_RULES},
        reply=_with_choices("chat.completion", message=_REPLY_MESSAGE),
    )


def completions() -> Bodies:
    return Bodies(
        request=object_of({"prompt": PROMPTS, **generation_fields(), **stream_fields()}, "prompt"),
        example={"prompt": EXAMPLE_PROMPT, "rules": EXAMPLE_RULES},
        reply=_with_choices("text_completion", text=TEXT),
    )


def responses() -> Bodies:
    fields = generation_fields(without=["echo", "n"]) | stream_fields() | fields_of(ChatFields)
    fields |= fields_of(ResponseFields)
    fields["text"] = Text.model_json_schema()
    fields["reasoning"] = Reasoning.model_json_schema()
    fields["max_output_tokens"] = fields.pop("max_tokens")
    return Bodies(
        request=object_of({"input": {"anyOf": [TEXT, _ITEMS]}, **fields}, "input"),
        example={"input": EXAMPLE_QUESTION, "max_output_tokens": 24, "rules": EXAMPLE_RULES},
        reply=all_of(
            id=TEXT,
            object={"const": "response"},
            model=TEXT,
            status={"enum": ["completed", "incomplete"]},
            incomplete_details={"anyOf": [all_of(reason=TEXT), {"type": "null"}]},
            output=_ITEMS,
            usage=all_of(input_tokens=COUNT, output_tokens=COUNT, total_tokens=COUNT),
            logitsmith=EXTENSION,
        ),
    )


def models() -> Bodies:
    return Bodies(reply=all_of(object={"const": "list"}, data=list_of(_MODEL)))


def model() -> Bodies:
    return Bodies(reply=_MODEL)


def _with_choices(name: str, **content: Schema) -> Schema:
    """Returns the schema of a whole reply whose choices have the `content`."""
    choice = all_of(
        index=COUNT,
        **content,
        logprobs={"type": ["object", "null"], "description": "As OpenAI's."},
        finish_reason={"enum": ["stop", "length", "tool_calls", "content_filter"]},
    )
    usage = all_of(
        prompt_tokens=COUNT,
        completion_tokens=COUNT,
        total_tokens=COUNT,
        prompt_tokens_details=all_of(cached_tokens=COUNT),
        completion_tokens_details=all_of(reasoning_tokens=COUNT),
    )
    return all_of(
        id=TEXT,
        object={"const": name},
        created=COUNT,
        model=TEXT,
        choices=list_of(choice),
        usage=usage,
        logitsmith=EXTENSION,
    )
