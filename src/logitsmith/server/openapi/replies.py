"""The bodies of whole replies, and of errors."""

from logitsmith.server.openapi.shapes import (
    CALL,
    COUNT,
    FLAG,
    IDS,
    ITEMS,
    OBJECT,
    TEXT,
    TEXTS,
    Schema,
    all_of,
    list_of,
    object_of,
)

_NUMBER: Schema = {"type": "number"}
_TEXT_OR_NULL: Schema = {"type": ["string", "null"]}
ERROR = all_of(error=all_of(message=TEXT, type=TEXT, param=_TEXT_OR_NULL, code=_TEXT_OR_NULL))
_MESSAGE_OUT = object_of(
    {"role": {"const": "assistant"}, "content": _TEXT_OR_NULL, "refusal": {"type": "null"}}
    | {"reasoning_content": TEXT, "tool_calls": list_of(CALL)},
    "role",
    "content",
)
_TOKENS = list_of(all_of(id=COUNT, text=TEXT, bytes=IDS))
_EXPLANATION = all_of(
    rule=OBJECT,
    token_count=COUNT,
    tokens=_TOKENS,
    spellings=list_of(all_of(text=TEXT, tokens=_TOKENS)),
    forms=TEXTS,
    notes=TEXTS,
)


def reply_bodies() -> dict[str, Schema]:
    """Returns the schema of a route's whole reply, by its path."""
    warning = all_of(code=TEXT, param=_TEXT_OR_NULL, message=TEXT)
    counts = {"rewinds": COUNT, "upstream_tokens": COUNT}
    extension = object_of({"warnings": list_of(warning), **counts}, "warnings", "rewinds")
    score = {"id": COUNT, "token": TEXT, "logprob": _NUMBER, "bytes": IDS}
    result = object_of(  # `response_fields` can leave out any of llama-server's fields
        dict.fromkeys(("content", "model", "prompt", "stopping_word"), TEXT)
        | dict.fromkeys(("index", "id_slot", "tokens_predicted", "tokens_evaluated"), COUNT)
        | dict.fromkeys(("stop", "has_new_line", "truncated"), FLAG)
        | dict.fromkeys(("generation_settings", "timings"), OBJECT)
        | {
            "tokens": IDS,
            "tokens_cached": COUNT,
            "stop_type": {"enum": ["eos", "word", "limit", "none"]},
            "completion_probabilities": list_of(
                all_of(**score, top_logprobs=list_of(all_of(**score)))
            ),
            "logitsmith": extension,
        },
        "logitsmith",
    )
    model = all_of(id=TEXT, object={"const": "model"})
    return {
        "/v1/chat/completions": _openai("chat.completion", {"message": _MESSAGE_OUT}, extension),
        "/v1/completions": _openai("text_completion", {"text": TEXT}, extension),
        "/v1/choose": all_of(
            choice=TEXT,
            probabilities={"type": "object", "additionalProperties": _NUMBER},
            coverage=_NUMBER,
            logitsmith=extension,
        ),
        "/v1/rules/explain": all_of(rules=list_of(_EXPLANATION), logitsmith=extension),
        "/tokenize": all_of(
            tokens={"anyOf": [IDS, list_of(all_of(id=COUNT, piece={"anyOf": [TEXT, IDS]}))]}
        ),
        "/detokenize": all_of(content=TEXT),
        "/v1/models": all_of(object={"const": "list"}, data=list_of(model)),
        "/v1/models/{name}": model,
        "/health": all_of(status={"const": "ok"}),
        "/completion": {"anyOf": [result, list_of(result)]},
        "/apply-template": all_of(prompt=TEXT, logitsmith=extension),
        "/props": all_of(
            default_generation_settings=all_of(params=OBJECT, n_ctx=COUNT),
            total_slots=COUNT,
            **dict.fromkeys(("model_alias", "chat_template", "bos_token", "eos_token"), TEXT),
        ),
        "/v1/responses": all_of(
            id=TEXT,
            object={"const": "response"},
            model=TEXT,
            status={"enum": ["completed", "incomplete"]},
            incomplete_details={"anyOf": [all_of(reason=TEXT), {"type": "null"}]},
            output=ITEMS,
            usage=all_of(input_tokens=COUNT, output_tokens=COUNT, total_tokens=COUNT),
            logitsmith=extension,
        ),
    }


def _openai(name: str, content: Schema, extension: Schema) -> Schema:
    """A whole reply in one of OpenAI's two formats, whose choices have the `content`."""
    choice = all_of(
        index=COUNT,
        **content,
        logprobs={"type": ["object", "null"], "description": "As OpenAI's."},
        finish_reason={"enum": ["stop", "length", "tool_calls", "content_filter"]},
    )
    usage = all_of(
        **dict.fromkeys(("prompt_tokens", "completion_tokens", "total_tokens"), COUNT),
        prompt_tokens_details=all_of(cached_tokens=COUNT),
        completion_tokens_details=all_of(reasoning_tokens=COUNT),
    )
    head = {"id": TEXT, "object": {"const": name}, "created": COUNT, "model": TEXT}
    return all_of(**head, choices=list_of(choice), usage=usage, logitsmith=extension)
