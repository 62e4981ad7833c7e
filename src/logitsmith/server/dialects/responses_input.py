"""Reads a request to OpenAI's Responses API as the chat request that means the same."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from logitsmith.api.messages import text_of
from logitsmith.errors import Notice, RequestError, blame, quote
from logitsmith.pacing import paced
from logitsmith.server.fields import unsupported
from logitsmith.server.reader import Json

_SEND_IT_ALL = "This server stores nothing. Send the whole conversation in input."
_NEEDS_STORAGE = {
    "previous_response_id": _SEND_IT_ALL,
    "conversation": _SEND_IT_ALL,
    "prompt": "This server stores nothing. Send the prompt's text in instructions or input.",
    "background": "This server stores nothing. Wait for the response, or stream it.",
}
_TEXT_PARTS = ("input_text", "output_text", "reasoning_text", "summary_text", "text")
# The fields of a chat request that have another name here.
_NAMES = {
    "messages": "input",
    "max_tokens": "max_output_tokens",
    "response_format": "text.format",
    "reasoning_effort": "reasoning.effort",
}
# What a chat request says of a tool and of a format. Strict upstreams refuse any other key.
_CHAT_KEYS = {
    "function": ("name", "description", "parameters", "strict"),
    "json_schema": ("name", "description", "schema", "strict"),
}
# These ask for services that only OpenAI's own server has.
_SERVICES = (
    "access_programs",
    "background_options",
    "context_management",
    "image",
    "storage_routing",
)


class Text(BaseModel):
    """OpenAI's field of that name."""

    model_config = ConfigDict(extra="forbid")

    format: dict[str, Any] | None = None
    verbosity: Literal["low", "medium", "high"] | None = None


class Reasoning(BaseModel):
    """OpenAI's field of that name."""

    model_config = ConfigDict(extra="allow")

    effort: str | None = None


class ResponseFields(BaseModel):
    """The fields that a chat request lacks, other than `input`. No upstream is sent them."""

    instructions: str | None = None
    text: Text = Text()
    reasoning: Reasoning = Reasoning()
    include: list[str] = Field([], max_length=64)
    metadata: dict[str, str] = Field({}, max_length=64)
    store: bool = False
    truncation: Literal["auto", "disabled"] = "disabled"
    max_tool_calls: int | None = None  # it counts the calls of OpenAI's built-in tools alone
    client_metadata: Any = None  # Codex's own bookkeeping
    access_programs: Any = None
    background_options: Any = None
    context_management: Any = None
    image: Any = None
    storage_routing: Any = None

    def unused(self) -> Iterator[Notice]:
        """Yields a warning for each that asks for something which is not done."""
        about_thought = (self.reasoning.model_extra or {}).values()
        for name, is_asked, cause in (
            ("store", self.store, "this server stores nothing. Keep the conversation yourself"),
            ("truncation", self.truncation == "auto", "an input that does not fit is refused"),
            ("text.verbosity", self.text.verbosity in ("low", "high"), "ask for it in the prompt"),
            ("reasoning", any(about_thought), "only its effort is read, and thoughts come whole"),
        ):
            if is_asked:
                yield Notice("control_unused", name, f"{name} had no effect: {cause}.")
        for name in _SERVICES:
            if getattr(self, name):
                message = f"{name} had no effect: this server has no such service."
                yield Notice("control_unused", name, message)


def refuse_stored(body: Json) -> None:
    """Refuses the fields that refer to something which OpenAI would have stored."""
    for name, instead in _NEEDS_STORAGE.items():
        if body.get(name):
            raise unsupported(name, instead)


def as_chat(fields: Json, own: ResponseFields) -> Json:
    """Returns the fields of the chat request. What it cannot read is left for later checks."""
    with blame("input"):
        messages = _messages(fields.get("input"))
    system = [{"role": "system", "content": own.instructions}] if own.instructions else []
    chat = fields | {"messages": system + messages}
    if isinstance(tools := fields.get("tools"), list):
        chat["tools"] = [*map(_nested, tools)]
    match fields.get("tool_choice"):
        case {"type": "allowed_tools", "tools": [*allowed], "mode": mode}:
            tools = [*map(_nested, allowed)]
            details = {"mode": mode, "tools": tools}
            chat["tool_choice"] = {"type": "allowed_tools", "allowed_tools": details}
        case dict(choice):
            chat["tool_choice"] = _nested(choice)
    if "message.output_text.logprobs" in own.include:
        chat.setdefault("logprobs", True)
    moved = {
        "reasoning_effort": own.reasoning.effort,
        "response_format": own.text.format and _nested(own.text.format),
    }
    for name, value in moved.items():
        if value and chat.setdefault(name, value) != value:
            raise RequestError(f"{name} disagrees with {_NAMES[name]}. Send only one.", param=name)
    return chat


def renamed(notice: Notice) -> Notice:
    """Returns a warning with its field's name in this API."""
    return replace(notice, param=_NAMES.get(notice.param or "", notice.param))


@contextmanager
def own_names() -> Iterator[None]:
    """Makes the errors raised inside name this API's fields, and not a chat request's."""
    try:
        yield
    except RequestError as error:
        if error.param not in _NAMES:
            raise
        name, message = _NAMES[error.param], str(error)
        if message.startswith(error.param):
            message = name + message.removeprefix(error.param)
        raise RequestError(message, param=name, code=error.code) from error


def _nested(flat: object) -> object:
    """A chat request has the details of a tool or a format one level down, under its type.

    >>> _nested({"type": "function", "name": "f", "strict": None})
    {'type': 'function', 'function': {'name': 'f'}}
    """
    match flat:
        case {"type": "function" | "json_schema" as kind, **details} if kind not in details:
            known = {key: details.get(key) for key in _CHAT_KEYS[kind]}
            return {"type": kind, kind: _without_nulls(known)}
    return flat


def _without_nulls(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value is not None}


def _messages(given: object) -> list[Json]:
    """An assistant's turn is several items here: its reasoning, its text, and then each call."""
    if isinstance(given, str):
        return [{"role": "user", "content": given}]
    if not isinstance(given, list) or not given:
        raise RequestError(f"give a text or a list of messages, not {quote(given)}.")
    messages: list[Json] = []
    for message in filter(None, map(_message, paced(given, 256))):
        last = messages[-1] if messages else {}
        is_same_turn = last.get("role") == message["role"] == "assistant"
        if is_same_turn and "tool_calls" in message:
            last.setdefault("tool_calls", []).extend(message["tool_calls"])
        elif is_same_turn and "content" in message and "content" not in last:
            last |= message
        else:
            messages.append(message)
    for message in messages:
        if "tool_calls" not in message:
            message.setdefault("content", "")  # llama-server refuses a thought that stands alone
    for message in messages[:-1]:
        message.pop("prefix", None)  # only the last message can be continued
    return messages


def _message(item: object) -> Json | None:
    """Returns an item as a chat message, or None for a thought whose text is not there."""
    if not isinstance(item, dict):
        raise RequestError(f'an item is {{"role": "user", "content": "..."}}, not {quote(item)}.')
    match item.get("type") or ("message" if "role" in item or "id" not in item else None):
        case "message" if item.get("tool_calls") or item.get("role") == "tool":
            fix = "Send function_call and function_call_output items"
            raise RequestError(f"a message cannot hold a call or its result here. {fix}.")
        case "message":
            turn = {"role": item.get("role"), "content": text_of(item.get("content"), _TEXT_PARTS)}
            if item.get("prefix") is True:
                turn["prefix"] = True
            return turn
        case "reasoning":
            thought = text_of(item.get("content") or item.get("summary") or "", _TEXT_PARTS)
            return {"role": "assistant", "reasoning_content": thought} if thought else None
        case "function_call":
            return {"role": "assistant", "tool_calls": [_call(item)]}
        case "function_call_output":
            result = text_of(item.get("output"), _TEXT_PARTS)
            turn = {"role": "tool", "tool_call_id": item.get("call_id"), "content": result}
            return _without_nulls(turn)
        case "item_reference" | None:
            raise RequestError(f"an item cannot be looked up. {_SEND_IT_ALL}", code="unsupported")
    message = f"{quote(item['type'])} items are not supported. Send text and function calls."
    raise RequestError(message, code="unsupported")


def _call(item: Json) -> Json:
    """Returns a `function_call` item as one of a chat message's `tool_calls`."""
    name = item.get("name")
    if not isinstance(name, str):
        raise RequestError(f"a tool call needs its function's name, not {quote(name)}.")
    function = {"name": name, "arguments": item.get("arguments") or "{}"}
    return _without_nulls({"id": item.get("call_id"), "type": "function", "function": function})
