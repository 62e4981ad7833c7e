"""The bodies of Ollama's routes, for the OpenAPI document."""

from logitsmith.server.dialect import Bodies
from logitsmith.server.dialects.ollama.requests import OF_CHAT, OllamaFields
from logitsmith.server.openapi.replies import EXTENSION
from logitsmith.server.openapi.requests import (
    EXAMPLE_MESSAGES,
    EXAMPLE_QUESTION,
    EXAMPLE_RULES,
    fields_of,
    generation_fields,
)
from logitsmith.server.openapi.shapes import (
    COUNT,
    FLAG,
    OBJECT,
    TEXT,
    TEXTS,
    Schema,
    all_of,
    list_of,
    object_of,
)

_CALL = all_of(function=all_of(name=TEXT, arguments=OBJECT))
_MESSAGE = object_of(
    {
        "role": {"enum": ["system", "user", "assistant", "tool"]},
        "content": TEXT,
        "thinking": TEXT,
        "images": TEXTS,
        "tool_calls": list_of(_CALL),
        "tool_name": TEXT,
    },
    "role",
)
_EXAMPLE = {"stream": False, "options": {"num_predict": 24}, "rules": EXAMPLE_RULES}


def chat() -> Bodies:
    own = {"messages": list_of(_MESSAGE), "tools": list_of(OBJECT)}
    return Bodies(
        request=object_of(own | _shared_fields()),
        example={"messages": EXAMPLE_MESSAGES, **_EXAMPLE},
        reply=_last_line(message=_MESSAGE),
    )


def generate() -> Bodies:
    own = {"prompt": TEXT, "system": TEXT, "images": TEXTS, "raw": FLAG}
    return Bodies(
        request=object_of(own | _shared_fields()),
        example={"prompt": EXAMPLE_QUESTION, **_EXAMPLE},
        reply=_last_line(response=TEXT),
    )


def models() -> Bodies:
    return Bodies(reply=all_of(models=list_of(all_of(name=TEXT, model=TEXT, details=OBJECT))))


def show() -> Bodies:
    return Bodies(
        request=object_of({"model": TEXT}),
        example={"model": "any"},
        reply=all_of(details=OBJECT, model_info=OBJECT, capabilities=TEXTS),
    )


def version() -> Bodies:
    return Bodies(reply=all_of(version=TEXT))


def _shared_fields() -> Schema:
    options = {name: schema for name, schema in generation_fields().items() if name in OF_CHAT}
    own = fields_of(OllamaFields)
    return {
        "model": TEXT,
        "options": object_of(options | {"num_predict": COUNT}),
        "rules": options["rules"],
        **{name: own[name] for name in ("stream", "format", "think", "keep_alive")},
    }


def _last_line(**texts: Schema) -> Schema:
    """A request that only loads the model gets none of the counts."""
    always = {"model": TEXT, "created_at": TEXT, **texts, "done": FLAG, "done_reason": TEXT}
    counts = dict.fromkeys(("prompt_eval_count", "eval_count", "total_duration"), COUNT)
    return object_of({**always, **counts, "logitsmith": EXTENSION}, *always)
