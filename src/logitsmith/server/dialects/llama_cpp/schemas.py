"""The bodies of llama-server's routes, for the OpenAPI document."""

from logitsmith.chat.fields import ChatFields
from logitsmith.server.dialect import Bodies
from logitsmith.server.dialects.llama_cpp.prompts import Detokenize, Tokenize
from logitsmith.server.dialects.llama_cpp.settings import ResultFields
from logitsmith.server.dialects.openai.schemas import PROMPTS, stream_fields
from logitsmith.server.openapi.replies import EXTENSION
from logitsmith.server.openapi.requests import (
    EXAMPLE_MESSAGES,
    EXAMPLE_PROMPT,
    EXAMPLE_RULES,
    fields_of,
    generation_fields,
)
from logitsmith.server.openapi.shapes import (
    COUNT,
    FLAG,
    IDS,
    MESSAGES,
    NUMBER,
    OBJECT,
    TEXT,
    all_of,
    list_of,
    object_of,
)

_SCORE = {"id": COUNT, "token": TEXT, "logprob": NUMBER, "bytes": IDS}
# `response_fields` can leave out any of llama-server's fields, so only ours is required.
_RESULT = object_of(
    {
        "content": TEXT,
        "model": TEXT,
        "prompt": TEXT,
        "stopping_word": TEXT,
        "index": COUNT,
        "id_slot": COUNT,
        "tokens_predicted": COUNT,
        "tokens_evaluated": COUNT,
        "stop": FLAG,
        "has_new_line": FLAG,
        "truncated": FLAG,
        "generation_settings": OBJECT,
        "timings": OBJECT,
        "tokens": IDS,
        "tokens_cached": COUNT,
        "stop_type": {"enum": ["eos", "word", "limit", "none"]},
        "completion_probabilities": list_of(
            all_of(**_SCORE, top_logprobs=list_of(all_of(**_SCORE)))
        ),
        "logitsmith": EXTENSION,
    },
    "logitsmith",
)


def completion() -> Bodies:
    fields = generation_fields(without=["echo"]) | stream_fields() | fields_of(ResultFields)
    fields["n_predict"] = fields["max_tokens"]
    fields["n_probs"] = fields["top_logprobs"]
    return Bodies(
        request=object_of({"prompt": PROMPTS, **fields}, "prompt"),
        example={"prompt": EXAMPLE_PROMPT, "n_predict": 16, "rules": EXAMPLE_RULES},
        reply={"anyOf": [_RESULT, list_of(_RESULT)]},
    )


def apply_template() -> Bodies:
    return Bodies(
        request=object_of({"messages": MESSAGES, **fields_of(ChatFields)}, "messages"),
        example={"messages": EXAMPLE_MESSAGES},
        reply=all_of(prompt=TEXT, logitsmith=EXTENSION),
    )


def tokenize() -> Bodies:
    with_pieces = list_of(all_of(id=COUNT, piece={"anyOf": [TEXT, IDS]}))
    return Bodies(
        request=Tokenize.model_json_schema(),
        example={"content": "Hello", "with_pieces": True},
        reply=all_of(tokens={"anyOf": [IDS, with_pieces]}),
    )


def detokenize() -> Bodies:
    return Bodies(
        request=Detokenize.model_json_schema(),
        example={"tokens": [100, 200]},
        reply=all_of(content=TEXT),
    )


def properties() -> Bodies:
    return Bodies(
        reply=all_of(
            default_generation_settings=all_of(params=OBJECT, n_ctx=COUNT),
            total_slots=COUNT,
            model_alias=TEXT,
            chat_template=TEXT,
            bos_token=TEXT,
            eos_token=TEXT,
        )
    )
