"""Checks a client's messages, and brings them into the one shape that templates are given."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import count
from typing import Any

from logitsmith.api.replies import ToolCall
from logitsmith.errors import RequestError, quote, suggestion
from logitsmith.pacing import paced
from logitsmith.vocab.table import check_text

Message = dict[str, Any]

_ROLES = ("system", "developer", "user", "assistant", "tool")
_UNSUPPORTED = {"function_call": "Use tool_calls.", "audio": "Send text only."}
_OPTIONAL = {  # a message's other texts, and the names under which templates get them
    "name": "name",
    "reasoning": "reasoning_content",
    "reasoning_content": "reasoning_content",
}


def parse_messages(messages: object) -> list[Message]:
    """Returns new messages. Their calls get new ids, of the one form that all templates take."""
    if not isinstance(messages, list | tuple) or not messages:
        example = '[{"role": "user", "content": "Hello"}]'
        raise RequestError(f"give a list such as {example}, not {quote(messages)}.")
    checked, numbers = [], count()
    unanswered: list[tuple[object, Message]] = []  # the last turn's calls, with the client's ids
    for given in paced(messages, 256):
        checked.append(message := _message(given))
        if message["role"] == "assistant" and (calls := given.get("tool_calls")):
            if not isinstance(calls, list | tuple):
                raise RequestError(f"tool_calls is a list, not {quote(calls)}.")
            calls = [call_as_json(call) if isinstance(call, ToolCall) else call for call in calls]
            message["tool_calls"] = made = [_call(call, next(numbers)) for call in calls]
            unanswered = [(call.get("id"), own) for call, own in zip(calls, made, strict=True)]
        elif message["role"] == "tool" and unanswered:
            ids, answered = [id for id, _ in unanswered], given.get("tool_call_id")
            _, call = unanswered.pop(ids.index(answered) if answered in ids else 0)
            message |= {"tool_call_id": call["id"], "name": call["function"]["name"]}
    if messages[-1].get("prefix") is True:
        checked[-1]["prefix"] = True
    return checked


def _message(message: object) -> Message:
    if not isinstance(message, Mapping):
        raise RequestError(f"each message has a role and content, unlike {quote(message)}.")
    role = message.get("role")
    if role not in _ROLES:
        raise RequestError(f"unknown role {quote(role)}. {suggestion(role, _ROLES)}")
    for name, instead in _UNSUPPORTED.items():
        if message.get(name):
            raise RequestError(f"{name} is not supported. {instead}", code="unsupported")
    if message.get("tool_calls") and role != "assistant":
        raise RequestError(f"only an assistant's message has tool_calls, not a {role}'s.")
    content = message.get("content")
    if content is None and role == "assistant":
        content = message.get("refusal") or ""
    checked = {"role": "system" if role == "developer" else role, "content": text_of(content)}
    checked |= {to: message[k] for k, to in _OPTIONAL.items() if isinstance(message.get(k), str)}
    return {key: check_text(text) for key, text in checked.items()}


def call_as_json(call: ToolCall) -> Message:
    """Returns a reply's call in OpenAI's shape, as a response and a history have it."""
    function = {"name": call.name, "arguments": call.arguments}
    return {"id": call.id, "type": "function", "function": function}


def _call(call: object, number: int) -> Message:
    match call:
        case {"function": {"name": str(name), **rest}}:
            arguments = rest.get("arguments") or {}
        case _:
            example = '{"id": "1", "function": {"name": "get_weather", "arguments": "{}"}}'
            raise RequestError(f"a tool call is {example}, not {quote(call)}.")
    with suppress(ValueError, RecursionError):
        arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
    if not isinstance(arguments, dict):
        raise RequestError(f"a call's arguments are a JSON object, unlike {quote(arguments)}.")
    function = {"name": name, "arguments": arguments}
    return {"id": f"call{number:05}", "type": "function", "function": function}


def text_of(content: object, kinds: tuple[str, ...] = ("text",)) -> str:
    """Returns a message's content as one text. `kinds` are the types of part that have a `text`."""
    if isinstance(content, str):
        return content
    if not isinstance(content, Sequence):
        raise RequestError(f"content is a text or a list of text parts, not {quote(content)}.")
    return "\n".join(_part(part, kinds) for part in paced(content, 1024))


def _part(part: object, kinds: tuple[str, ...]) -> str:
    match part:
        case {"type": kind, "text": str(text)} if kind in kinds:
            return text
        case {"type": "refusal", "refusal": str(text)}:
            return text
        case {"type": str(kind)} if kind not in kinds:
            message = f"{quote(kind)} parts are not supported. Send text."
            raise RequestError(message, code="unsupported")
    raise RequestError(f'a part is {{"type": "{kinds[0]}", "text": "..."}}, not {quote(part)}.')
