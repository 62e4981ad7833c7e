"""Brings messages into the one shape that templates are given, and refuses what has no place."""

import json
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from typing import Any

from logitsmith.api.messages import Message, PastCall, Unknown, known_role, whole_text
from logitsmith.errors import RequestError, quote
from logitsmith.pacing import paced
from logitsmith.vocab.table import check_text

# A template reads `role`, `content` as one text, and perhaps `name`, `reasoning_content`,
# `tool_calls` and `tool_call_id`.
TemplateMessage = dict[str, Any]

_UNSUPPORTED = {"function_call": "Use tool_calls.", "audio": "Send text only."}


def template_messages(messages: Sequence[Message]) -> list[TemplateMessage]:
    """Returns new dictionaries. Calls get new ids, of the one form that all templates take."""
    converted = []
    call_numbers = count()
    # The last turn's calls that have no result yet, and the ids that the client gave them.
    unanswered: list[dict[str, Any]] = []
    unanswered_ids: list[object] = []
    for message in paced(messages, 256):
        turn = _texts_of(message)
        calls = _function_calls(message)
        if calls:
            turn["tool_calls"] = [_template_call(call, next(call_numbers)) for call in calls]
            unanswered = list(turn["tool_calls"])
            unanswered_ids = [call.id for call in calls]
        elif message.role == "tool" and unanswered:
            position = 0  # a result with no known id answers the first call that is left
            if message.call_id in unanswered_ids:
                position = unanswered_ids.index(message.call_id)
            del unanswered_ids[position]
            answered = unanswered.pop(position)
            turn["tool_call_id"] = answered["id"]
            turn["name"] = answered["function"]["name"]
        converted.append(turn)
    return converted


def _texts_of(message: Message) -> TemplateMessage:
    """Returns all of a template's message but what concerns calls."""
    role = known_role(message.role)
    for name, instead in _UNSUPPORTED.items():
        if message.extra.get(name):
            raise RequestError(f"{name} is not supported. {instead}", code="unsupported")
    if role != "assistant" and (message.calls or message.extra.get("tool_calls")):
        raise RequestError(f"only an assistant's message has tool_calls, not a {message.role}'s.")
    texts = {
        "role": role,
        "content": whole_text(message),
        "name": message.name,
        "reasoning_content": message.thought,
    }
    return {key: check_text(text) for key, text in texts.items() if text is not None}


def _function_calls(message: Message) -> list[PastCall]:
    """Returns a message's calls, and refuses any that is not to a function."""
    if no_list := message.extra.get("tool_calls"):
        raise RequestError(f"tool_calls is a list, not {quote(no_list)}.")
    calls = []
    for call in message.calls:
        if isinstance(call, Unknown):
            example = '{"id": "1", "function": {"name": "get_weather", "arguments": "{}"}}'
            raise RequestError(f"a tool call is {example}, not {quote(call.given)}.")
        calls.append(call)
    return calls


def _template_call(call: PastCall, number: int) -> dict[str, Any]:
    arguments = call.arguments or {}
    if isinstance(arguments, str):
        with suppress(ValueError, RecursionError):
            arguments = json.loads(arguments)
    if not isinstance(arguments, dict):
        raise RequestError(f"a call's arguments are a JSON object, unlike {quote(arguments)}.")
    function = {"name": call.name, "arguments": arguments}
    return {"id": f"call{number:05}", "type": "function", "function": function}
