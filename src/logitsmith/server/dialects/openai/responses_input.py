"""Reads a request to OpenAI's Responses API as the chat request that means the same."""

from collections.abc import Iterator
from itertools import takewhile
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from logitsmith.api import notices
from logitsmith.api.messages import Message, parse_content, text_of, unknown_role
from logitsmith.errors import Notice, RequestError, blame, quote
from logitsmith.pacing import paced
from logitsmith.server.dialects.field_names import FieldNames
from logitsmith.server.dialects.openai.responses_tools import Toolbox, nested
from logitsmith.server.dialects.signatures import unsealed, with_signatures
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
NAMES = FieldNames(
    {
        "messages": "input",
        "max_tokens": "max_output_tokens",
        "response_format": "text.format",
        "reasoning_effort": "reasoning.effort",
    }
)
# What hosted tools have done, or which tools there are. No turn of a chat says that.
_PASSED_OVER = (
    "additional_tools",
    "code_interpreter_call",
    "file_search_call",
    "image_generation_call",
    "mcp_list_tools",
    "tool_search_call",
    "tool_search_output",
    "web_search_call",
)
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
                yield notices.of_unused(name, cause)
        for name in _SERVICES:
            if getattr(self, name):
                yield notices.of_unused(name, "this server has no such service")


def refuse_stored(body: Json) -> None:
    """Refuses the fields that refer to something which OpenAI would have stored."""
    for name, instead in _NEEDS_STORAGE.items():
        if body.get(name):
            raise unsupported(name, instead)


def messages_of(fields: Json, own: ResponseFields, toolbox: Toolbox) -> list[Message]:
    """Returns the conversation: the instructions, and then the turns of `input`."""
    with blame("input"):
        messages = _messages(fields.get("input"), toolbox)
        if own.instructions:
            messages.insert(0, Message("system", own.instructions))
        messages = _with_one_system_turn(messages)
        if not messages:
            raise RequestError("none of its items has any text. Send a message.")
    return messages


def chat_fields_of(fields: Json, own: ResponseFields, toolbox: Toolbox) -> Json:
    """Returns the fields as a chat request has them. What it cannot read is for later checks."""
    chat = dict(fields)
    if isinstance(fields.get("tools", []), list):
        chat.pop("tools", None)
        if toolbox.functions:
            chat["tools"] = toolbox.functions
    if "tool_choice" in fields:
        chat["tool_choice"] = toolbox.choice(fields["tool_choice"])
    if toolbox.skipped and not toolbox.functions and chat.get("tool_choice", "auto") == "auto":
        chat.pop("tool_choice", None)  # upstreams refuse these with no tools
        chat.pop("parallel_tool_calls", None)
    if "message.output_text.logprobs" in own.include:
        chat.setdefault("logprobs", True)
    moved = {
        "reasoning_effort": own.reasoning.effort or None,
        "response_format": nested(own.text.format) or None,
    }
    NAMES.move(moved, chat)
    return chat


def _with_one_system_turn(messages: list[Message]) -> list[Message]:
    """Joins the system's and the developer's turns at the start. Some templates take only one."""
    leading = list(takewhile(lambda message: message.role == "system", messages))
    if not leading:
        return messages
    text = "\n\n".join(str(message.content) for message in leading)
    return [Message("system", text), *messages[len(leading) :]]


def _messages(given: object, toolbox: Toolbox) -> list[Message]:
    """An assistant's turn is several items here: its reasoning, its text, and then each call."""
    if isinstance(given, str):
        return [Message("user", given)]
    if not isinstance(given, list) or not given:
        raise RequestError(f"give a text or a list of messages, not {quote(given)}.")
    turns: list[list[Message]] = []  # for each turn, its items
    has_text = False  # whether the last turn has an item with text
    for item in paced(given, 256):
        piece = _item_as_message(item, toolbox)
        if piece is None:
            continue
        follows_assistant = bool(turns) and turns[-1][0].role == piece.role == "assistant"
        is_text = piece.content is not None
        if follows_assistant and (piece.calls or piece.extra or (is_text and not has_text)):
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
    message = pieces[0]._replace(content=content, calls=calls, is_prefix=is_prefix)
    return with_signatures(message, [piece.extra for piece in pieces])


def _item_as_message(item: object, toolbox: Toolbox) -> Message | None:
    """Returns an item as a message of its own, or None if a chat has no place for it."""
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
            role = "system" if item["role"] == "developer" else item["role"]  # few chats know that
            return Message(role, text, is_prefix=item.get("prefix") is True)
        case "reasoning" if signatures := unsealed(item.get("encrypted_content")):
            return Message("assistant", extra=signatures)
        case "reasoning":
            thought = _text(item.get("content") or item.get("summary") or "")
            return Message("assistant", thought=thought) if thought else None
        case "function_call" | "custom_tool_call":
            return Message("assistant", calls=[toolbox.past_call(item)])
        case "function_call_output" | "custom_tool_call_output":
            return Message("tool", _text(item.get("output")), call_id=item.get("call_id"))
        case kind if kind in _PASSED_OVER:
            return None
        case "item_reference":
            raise RequestError(f"an item cannot be looked up. {_SEND_IT_ALL}", code="unsupported")
    message = f"{quote(item['type'])} items are not supported. Send text and function calls."
    raise RequestError(message, code="unsupported")


def _text(content: object) -> str:
    return text_of(parse_content(content, _TEXT_PARTS), _TEXT_PARTS)
