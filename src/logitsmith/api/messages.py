"""The turns of a conversation, and their spelling in OpenAI's chat format.

Parsing refuses only what is no message at all. Whatever else we do not know is kept as it came,
because an upstream may take more than our own engines do. Each backend refuses what it cannot take.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from logitsmith.api.replies import ToolCall
from logitsmith.errors import RequestError, blame, quote, suggestion
from logitsmith.pacing import paced

ROLES = ("system", "developer", "user", "assistant", "tool")


class Unknown(NamedTuple):
    """Content, a part of it or a call in a shape that we do not know, such as an image."""

    given: object


class TextPart(NamedTuple):
    """A piece of a message's content that is text."""

    text: str
    kind: str = "text"  # its `type` on the wire
    extra: Mapping[str, Any] = {}  # its other fields, such as `cache_control`


class PastCall(NamedTuple):
    """A call to a function that an earlier turn made.

    Attributes:
        name: The function's.
        arguments: JSON text or an object, as they were given. None if they were left out.
        id: What the message with its result gives as `call_id`, if it has one.
        kind: Its `type` on the wire. None if that was left out.
        extra: Its other fields, such as a signature.
        function_extra: The other fields of its `function`.
    """

    name: str
    arguments: object
    id: object = None
    kind: str | None = "function"
    extra: Mapping[str, Any] = {}
    function_extra: Mapping[str, Any] = {}


Content = str | list[TextPart | Unknown] | Unknown | None


class Message(NamedTuple):
    """One turn of a conversation.

    Attributes:
        role: Who speaks. It is usually one of `ROLES`, but an upstream may know others.
        content: A text, or a list of parts. None if there is none, as beside calls.
        calls: The calls that the assistant made in this turn.
        thought: What the assistant thought before it.
        call_id: In a tool's result, the call that it answers.
        name: The speaker's.
        is_prefix: Whether the client asks for this message to be continued.
        thought_field: The name under which the thought came, since servers differ in that.
        extra: The fields that we do not know, and known ones that are null, empty or of a wrong
            type. They go to an upstream unchanged.
    """

    role: str
    content: Content = None
    calls: Sequence[PastCall | Unknown] = ()
    thought: str | None = None
    call_id: object = None
    name: str | None = None
    is_prefix: bool = False
    thought_field: str = "reasoning_content"
    extra: Mapping[str, Any] = {}


def parse_messages(given: object) -> list[Message]:
    """Reads a list of messages in OpenAI's chat format. `message_as_json` is the inverse."""
    with blame("messages"):
        if not isinstance(given, list | tuple) or not given:
            raise not_messages(given)
        return [_parse_message(message) for message in paced(given, 256)]


def parse_content(given: object, text_kinds: Sequence[str] = ("text",)) -> Content:
    """Reads a message's content. `text_kinds` are the types of part that have a `text`."""
    if given is None or isinstance(given, str):
        return given
    if not isinstance(given, Sequence):
        return Unknown(given)
    return [_parse_part(part, text_kinds) for part in paced(given, 1024)]


def message_as_json(message: Message) -> dict[str, Any]:
    """Returns a message in OpenAI's chat format. One that was parsed from it comes out as it came.

    >>> given = {"role": "user", "content": [{"type": "image_url", "image_url": "a.png"}], "x": 1}
    >>> [message_as_json(message) for message in parse_messages([given])] == [given]
    True
    """
    known = {
        "role": message.role,
        message.thought_field: message.thought,
        "tool_call_id": message.call_id,
        "name": message.name,
        "content": _content_as_json(message.content),
        "tool_calls": [past_call_as_json(call) for call in message.calls] or None,
        "prefix": message.is_prefix or None,
    }
    return {**_without_nulls(known), **message.extra}


def past_call_as_json(call: PastCall | Unknown) -> object:
    """Returns a call in OpenAI's chat format."""
    if isinstance(call, Unknown):
        return call.given
    function = _without_nulls({"name": call.name, "arguments": call.arguments})
    known = {"id": call.id, "type": call.kind, "function": {**function, **call.function_extra}}
    return {**_without_nulls(known), **call.extra}


def call_as_json(call: ToolCall) -> dict[str, Any]:
    """Returns a reply's call in OpenAI's chat format."""
    function = {"name": call.name, "arguments": call.arguments}
    return {"id": call.id, "type": "function", "function": function, **call.extra}


def text_of(content: Content, text_kinds: Sequence[str] = ("text",)) -> str:
    """Returns content as one text, and refuses any that is not all text."""
    if isinstance(content, str):
        return content
    if not isinstance(content, list):
        given = _content_as_json(content)
        raise RequestError(f"content is a text or a list of text parts, not {quote(given)}.")
    return "\n".join(_text_of_part(part, text_kinds) for part in paced(content, 1024))


def whole_text(message: Message) -> str:
    """Returns all that a message says, and refuses one that has more than text."""
    if message.content is None and message.role == "assistant":
        return text_of(parse_content(message.extra.get("refusal") or ""))
    return text_of(message.content)


def readable_text(message: Message) -> str:
    """Like `whole_text`, but it passes over the parts that have no text, such as images."""
    if not isinstance(message.content, list):
        return whole_text(message)
    parts: list[TextPart | Unknown] = []
    for part in message.content:
        match part:
            case Unknown({"text": str(text)}):  # an upstream may show that to its model
                parts.append(TextPart(text))
            case Unknown({"type": str(kind)}) if kind != "text":
                continue
            case _:
                parts.append(part)
    return text_of(parts)


def known_role(role: object) -> str:
    """Returns a role, with "developer" read as "system", and refuses one that we do not know."""
    if role not in ROLES:
        raise unknown_role(role)
    return "system" if role == "developer" else str(role)


def not_messages(given: object) -> RequestError:
    example = '[{"role": "user", "content": "Hello"}]'
    return RequestError(f"give a list such as {example}, not {quote(given)}.")


def unknown_role(role: object) -> RequestError:
    return RequestError(f"unknown role {quote(role)}. {suggestion(role, ROLES)}")


def _parse_message(given: object) -> Message:
    if not isinstance(given, Mapping):
        raise RequestError(f"each message has a role and content, unlike {quote(given)}.")
    extra = dict(given)  # each field that is understood is taken out of it
    role = extra.pop("role", None)
    if not isinstance(role, str):
        raise unknown_role(role)
    calls = []
    if extra.get("tool_calls") and isinstance(extra["tool_calls"], list | tuple):
        calls = [_parse_call(call) for call in paced(extra.pop("tool_calls"), 1024)]
    is_prefix = extra.get("prefix") is True
    if is_prefix:
        del extra["prefix"]
    has_usual_name = isinstance(extra.get("reasoning_content"), str)
    has_other_name = isinstance(extra.get("reasoning"), str)
    thought_field = "reasoning" if has_other_name and not has_usual_name else "reasoning_content"
    return Message(
        role=role,
        content=parse_content(_take(extra, "content")),
        calls=calls,
        thought=_take(extra, thought_field, str),
        call_id=_take(extra, "tool_call_id"),
        name=_take(extra, "name", str),
        is_prefix=is_prefix,
        thought_field=thought_field,
        extra=extra,
    )


def _parse_part(given: object, text_kinds: Sequence[str]) -> TextPart | Unknown:
    if not isinstance(given, Mapping):
        return Unknown(given)
    extra = dict(given)
    kind = extra.pop("type", None)
    if kind != "refusal" and kind not in text_kinds:
        return Unknown(given)
    text = _take(extra, _text_field(kind), str)
    return Unknown(given) if text is None else TextPart(text, kind, extra)


def _parse_call(given: object) -> PastCall | Unknown:
    if isinstance(given, ToolCall):  # from Python, a reply's calls may be given back as they are
        return PastCall(given.name, given.arguments, given.id, extra=given.extra)
    if not (isinstance(given, Mapping) and isinstance(given.get("function"), Mapping)):
        return Unknown(given)
    extra = dict(given)
    function = dict(extra.pop("function"))
    name = _take(function, "name", str)
    if name is None:
        return Unknown(given)
    return PastCall(
        name=name,
        arguments=_take(function, "arguments"),
        id=_take(extra, "id"),
        kind=_take(extra, "type", str),
        extra=extra,
        function_extra=function,
    )


def _text_field(kind: str) -> str:
    return "refusal" if kind == "refusal" else "text"


def _take(fields: dict[str, Any], name: str, expected: type = object) -> Any:
    """Removes a field and returns its value. One that is null or of another type stays."""
    value = fields.get(name)
    if value is None or not isinstance(value, expected):
        return None
    return fields.pop(name)


def _content_as_json(content: Content) -> object:
    if isinstance(content, list):
        return [_part_as_json(part) for part in content]
    return content.given if isinstance(content, Unknown) else content


def _part_as_json(part: TextPart | Unknown) -> object:
    if isinstance(part, Unknown):
        return part.given
    return {"type": part.kind, _text_field(part.kind): part.text, **part.extra}


def _text_of_part(part: TextPart | Unknown, text_kinds: Sequence[str]) -> str:
    if isinstance(part, TextPart):
        return part.text
    match part.given:
        case {"type": str(kind)} if kind not in text_kinds:
            message = f"{quote(kind)} parts are not supported. Send text."
            raise RequestError(message, code="unsupported")
    example = f'{{"type": "{text_kinds[0]}", "text": "..."}}'
    raise RequestError(f"a part is {example}, not {quote(part.given)}.")


def _without_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
