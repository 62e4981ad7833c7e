"""Reads a request to OpenAI's Responses API as the chat request that means the same."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from logitsmith.api.messages import Message, PastCall, parse_content, text_of, unknown_role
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


def messages_of(fields: Json, own: ResponseFields) -> list[Message]:
    """Returns the conversation: the instructions, and then the turns of `input`."""
    with blame("input"):
        messages = _messages(fields.get("input"))
        if own.instructions:
            messages.insert(0, Message("system", own.instructions))
        if not messages:
            raise RequestError("none of its items has any text. Send a message.")
    return messages


def chat_fields_of(fields: Json, own: ResponseFields) -> Json:
    """Returns the fields as a chat request has them. What it cannot read is for later checks."""
    chat = dict(fields)
    if isinstance(fields.get("tools"), list):
        chat["tools"] = list(map(_nested, fields["tools"]))
    match fields.get("tool_choice"):
        case {"type": "allowed_tools", "tools": [*allowed], "mode": mode}:
            details = {"mode": mode, "tools": list(map(_nested, allowed))}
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
        name = _NAMES[error.param]
        message = str(error)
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
            given = [key for key in _CHAT_KEYS[kind] if details.get(key) is not None]
            return {"type": kind, kind: {key: details[key] for key in given}}
    return flat


def _messages(given: object) -> list[Message]:
    """An assistant's turn is several items here: its reasoning, its text, and then each call."""
    if isinstance(given, str):
        return [Message("user", given)]
    if not isinstance(given, list) or not given:
        raise RequestError(f"give a text or a list of messages, not {quote(given)}.")
    turns: list[list[Message]] = []  # for each turn, its items
    has_text = False  # whether the last turn has an item with text
    for item in paced(given, 256):
        piece = _item_as_message(item)
        if piece is None:
            continue
        follows_assistant = bool(turns) and turns[-1][0].role == piece.role == "assistant"
        is_text = piece.content is not None
        if follows_assistant and (piece.calls or (is_text and not has_text)):
            turns[-1].append(piece)
            has_text = has_text or is_text
        else:
            turns.append([piece])
            has_text = is_text
    return [_joined(pieces, is_last=pieces is turns[-1]) for pieces in paced(turns, 256)]


def _joined(pieces: list[Message], *, is_last: bool) -> Message:
    """Makes one message of a turn's items. Only the last message can be continued."""
    calls = [call for piece in pieces for call in piece.calls]
    content = next((piece.content for piece in pieces if piece.content is not None), None)
    if content is None and not calls:
        content = ""  # llama-server refuses a thought that stands alone
    is_prefix = is_last and any(piece.is_prefix for piece in pieces)
    return pieces[0]._replace(content=content, calls=calls, is_prefix=is_prefix)


def _item_as_message(item: object) -> Message | None:
    """Returns an item as a message of its own, or None for a thought whose text is not there."""
    if not isinstance(item, dict):
        raise RequestError(f'an item is {{"role": "user", "content": "..."}}, not {quote(item)}.')
    is_reference = "id" in item and "role" not in item
    match item.get("type") or ("item_reference" if is_reference else "message"):
        case "message" if item.get("tool_calls") or item.get("role") == "tool":
            fix = "Send function_call and function_call_output items"
            raise RequestError(f"a message cannot hold a call or its result here. {fix}.")
        case "message":
            text = _text(item.get("content"))
            if not isinstance(item.get("role"), str):
                raise unknown_role(item.get("role"))
            return Message(item["role"], text, is_prefix=item.get("prefix") is True)
        case "reasoning":
            thought = _text(item.get("content") or item.get("summary") or "")
            return Message("assistant", thought=thought) if thought else None
        case "function_call":
            return Message("assistant", calls=[_call(item)])
        case "function_call_output":
            return Message("tool", _text(item.get("output")), call_id=item.get("call_id"))
        case "item_reference":
            raise RequestError(f"an item cannot be looked up. {_SEND_IT_ALL}", code="unsupported")
    message = f"{quote(item['type'])} items are not supported. Send text and function calls."
    raise RequestError(message, code="unsupported")


def _text(content: object) -> str:
    return text_of(parse_content(content, _TEXT_PARTS), _TEXT_PARTS)


def _call(item: Json) -> PastCall:
    name = item.get("name")
    if not isinstance(name, str):
        raise RequestError(f"a tool call needs its function's name, not {quote(name)}.")
    return PastCall(name, item.get("arguments") or "{}", item.get("call_id"))
