"""Reads a request to `/api/chat` or `/api/generate` as the request that means the same."""

import re
from collections.abc import Iterator
from typing import Any, Literal

from pydantic import BaseModel

from logitsmith.api import notices
from logitsmith.api.messages import Message
from logitsmith.backends.backend import FOR_OLLAMA, Chat, Completion, Request
from logitsmith.chat.fields import CHAT_FIELDS, validated
from logitsmith.errors import Notice, RequestError, quote
from logitsmith.server.dialects.field_names import FieldNames
from logitsmith.server.dialects.formats import strict_format
from logitsmith.server.dialects.ollama.turns import turns_in, with_images
from logitsmith.server.fields import ALIASES, unsupported
from logitsmith.server.reader import GENERATION, Json, Reader

NAMES = FieldNames(
    {
        "max_tokens": "options.num_predict",
        "response_format": "format",
        "reasoning_effort": "think",
        "continue_final_message": "messages",
    }
)
# What Ollama's clients get when they set nothing, unless a model has its own.
_DEFAULTS = {"temperature": 0.8, "top_k": 40, "top_p": 0.9, "repeat_penalty": 1.1}
# The options for loading a model, and for cutting a prompt that does not fit.
_FOR_LOADING = (
    "embedding_only",
    "f16_kv",
    "logits_all",
    "low_vram",
    "main_gpu",
    "num_batch",
    "num_ctx",
    "num_gpu",
    "num_keep",
    "num_thread",
    "numa",
    "penalize_newline",
    "use_mlock",
    "use_mmap",
    "vocab_only",
)
# Those of our own fields that Ollama's options have too.
_IN_BOTH = (
    "frequency_penalty",
    "min_p",
    "mirostat",
    "mirostat_eta",
    "mirostat_tau",
    "presence_penalty",
    "repeat_last_n",
    "repeat_penalty",
    "seed",
    "stop",
    "temperature",
    "tfs_z",
    "top_k",
    "top_p",
    "typical_p",
)
_NO_TIME = re.compile(r"0+(?:\.0*)?[a-z]*")
_BETWEEN_REQUESTS = "5s"  # a reply may take several, and the model should be loaded only once
_NOT_UNDER_RULES = {
    "context": "Use /api/chat, and send the earlier messages.",
    "template": "Write the whole prompt yourself, and set raw.",
}
# A client sends these for any model, so an upstream's chat may refuse them.
_OPTIONAL = (
    "reasoning_effort",
    "top_k",
    "min_p",
    "repeat_penalty",
    "repeat_last_n",
    "strict",
    "temperature",
    "typical_p",
)


class OllamaFields(BaseModel):
    """The fields that a chat request lacks, other than the turns."""

    stream: bool = True
    format: Literal["json"] | dict[str, Any] | None = None
    think: bool | str | None = None
    keep_alive: float | str | None = None
    num_predict: int = -1
    prompt: str = ""
    system: str = ""
    images: list[str] = []
    raw: bool = False
    truncate: bool | None = None
    shift: bool | None = None

    def for_chat(self) -> Json:
        """Returns their counterparts among a chat's fields."""
        efforts: dict[object, str] = {False: "none", True: "medium"}
        response_format: Json | None = {"type": "json_object"} if self.format else None
        if isinstance(self.format, dict):
            response_format = strict_format(self.format)
        return {
            "max_tokens": self.num_predict if self.num_predict > 0 else None,
            "response_format": response_format,
            "reasoning_effort": None if self.raw else efforts.get(self.think, self.think),
        }


_OF_GENERATE = ("prompt", "system", "images", "raw")
_SHARED = (
    *(name for name in OllamaFields.model_fields if name not in _OF_GENERATE),
    *_FOR_LOADING,
    *(name for name in GENERATION if name not in ("echo", "n", "stream", "stream_options")),
)
OF_CHAT = (*_SHARED, "messages", *CHAT_FIELDS)
OF_GENERATE = (*_SHARED, *_OF_GENERATE)


def flattened(body: Json) -> Json:
    """Returns a body with its `options` among its other fields.

    So our own fields work there too. It is the only place where Ollama's client lets one add any.
    """
    options = body.get("options") or {}
    if not isinstance(options, dict):
        raise RequestError(f"options: give an object, not {quote(options)}.", param="options")
    flat = {name: value for name, value in body.items() if name != "options"}
    for name, value in options.items():
        if value is not None and flat.setdefault(name, value) != value:
            raise RequestError(f"{name} disagrees with options.{name}. Send only one.", param=name)
    return flat


def unloads(body: Json) -> bool:
    """Whether the model is to be unloaded as soon as the request is over."""
    return bool(_NO_TIME.fullmatch(str(body.get("keep_alive"))))


def has_our_options(options: Json) -> bool:
    """Whether Ollama would ignore one of them that we know."""
    given = (name for name, value in options.items() if value not in (None, [], {}))
    return any(ALIASES.get(name, name) in GENERATION and name not in _IN_BOTH for name in given)


def request_of(reader: Reader, body: Json, known: tuple[str, ...], *, is_ollama: bool) -> Request:
    """`known` is `OF_CHAT` or `OF_GENERATE`. An upstream that `is_ollama` gets its own fields."""
    flat = flattened(body)
    for name, instead in _NOT_UNDER_RULES.items():
        if flat.get(name):
            raise unsupported(name, instead)
    if flat.get("seed") == -1:
        del flat["seed"]
    fields, found = reader.fields(flat, known, is_translated=True)
    own = validated(OllamaFields, fields)
    NAMES.move(own.for_chat(), fields)
    if is_ollama:
        fields["passed"] |= {FOR_OLLAMA: _ollamas_own(body, known)}
        found = [notice for notice in found if not _is_about_option(notice, body)]
    else:
        found += _unused(fields)
    for name in filter(fields.get, ("truncate", "shift")):
        found.append(notices.of_unused(name, "a prompt that does not fit may be refused"))
    if not reader.proxy:
        fields = _DEFAULTS | fields
    prompt: Chat | Completion
    with NAMES.in_errors():
        if "messages" in known:
            prompt = reader.chat(turns_in(fields["messages"], names_results=is_ollama), fields)
        else:
            prompt = _prompt_of(reader, own, fields)
        request = reader.request([prompt], fields, found)
    return request._replace(stream=own.stream, optional=_OPTIONAL)


def _is_about_option(notice: Notice, body: Json) -> bool:
    """Whether it says that we do not know an option, which Ollama may well."""
    return notice.code == "unknown_fields" and notice.param in (body.get("options") or ())


def _prompt_of(reader: Reader, own: OllamaFields, fields: Json) -> Chat | Completion:
    if own.raw and (own.system or own.images):
        raise unsupported("raw", "Leave it out, or else system and images.")
    if own.raw:
        return Completion(own.prompt)
    turns = [Message("system", own.system)] if own.system else []
    return reader.chat([*turns, Message("user", with_images(own.prompt, own.images))], fields)


def _ollamas_own(body: Json, known: tuple[str, ...]) -> Json:
    """Its samplers and its limit are not among these, since the proxy may change them."""
    options = {
        name: value
        for name, value in (body.get("options") or {}).items()
        if name in _FOR_LOADING or ALIASES.get(name, name) not in known
    }
    names = ("keep_alive", "shift", "think", "truncate")
    given = {name: body[name] for name in names if body.get(name) is not None}
    if unloads(body):
        given["keep_alive"] = _BETWEEN_REQUESTS
    return given | {"options": options}


def _unused(fields: Json) -> Iterator[Notice]:
    cause = "a request cannot change how the model is loaded"
    for name in filter(fields.get, _FOR_LOADING):
        yield notices.of_unused(f"options.{name}", cause)
    if "keep_alive" in fields:
        yield notices.of_unused("keep_alive", cause)
