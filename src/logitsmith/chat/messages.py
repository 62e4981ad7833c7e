"""Checks a client's messages, and brings them into the one shape that templates are given."""

from collections.abc import Mapping, Sequence
from typing import Any

from logitsmith.errors import RequestError, quote, suggestion
from logitsmith.vocab.table import check_text

Message = dict[str, str]

_ROLES = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
}
_UNSUPPORTED = ("tool_calls", "function_call", "audio")


def parse_messages(messages: object) -> list[Message]:
    if not isinstance(messages, list | tuple) or not messages:
        example = '[{"role": "user", "content": "Hello"}]'
        raise RequestError(f"give a list such as {example}, not {quote(messages)}.")
    return [_message(message) for message in messages]


def _message(message: object) -> Message:
    if not isinstance(message, Mapping):
        raise RequestError(f"each message has a role and content, unlike {quote(message)}.")
    role = message.get("role")
    if not isinstance(role, str) or role not in _ROLES:
        raise RequestError(f"unknown role {quote(role)}. {suggestion(role, _ROLES)}")
    if name := next(filter(message.get, _UNSUPPORTED), None):
        raise RequestError(f"{name} is not supported. Send text only.", code="unsupported")
    content = message.get("content")
    if content is None and role == "assistant":
        content = message.get("refusal") or ""
    checked = {"role": _ROLES[role], "content": _content(content)}
    checked |= {
        k: message[k] for k in ("name", "reasoning_content") if isinstance(message.get(k), str)
    }
    return {key: check_text(text) for key, text in checked.items()}


def _content(content: object) -> str:
    if isinstance(content, str):
        return content
    if not isinstance(content, Sequence):
        raise RequestError(f"content is a text or a list of text parts, not {quote(content)}.")
    return "\n".join(map(_part, content))


def _part(part: Any) -> str:
    kind = part.get("type") if isinstance(part, Mapping) else None
    if kind in ("text", "refusal") and isinstance(part.get(kind), str):
        return str(part[kind])
    if isinstance(kind, str) and kind != "text":
        raise RequestError(f"{quote(kind)} parts are not supported. Send text.", code="unsupported")
    raise RequestError(f'a part is {{"type": "text", "text": "..."}}, not {quote(part)}.')
