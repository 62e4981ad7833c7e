"""Fits a conversation to a template, so that the template drops none of it."""

import json
from collections.abc import Iterable
from typing import Any

from logitsmith.chat.capabilities import NativeCalls
from logitsmith.chat.template_messages import TemplateMessage
from logitsmith.errors import Notice
from logitsmith.formats.calls import CallFormat


def folded(what: str) -> Notice:
    """Returns the warning for something that had to be written into another message."""
    message = f"This model's template has no place for {what}, so that became part of another text."
    return Notice("message_folded", "messages", message)


TEXT_DROPPED = Notice(
    "text_dropped",
    "messages",
    "This model's template has no place for text beside a tool call, so the model does not see it.",
)


def with_native_calls(
    messages: Iterable[TemplateMessage], native: NativeCalls
) -> list[TemplateMessage]:
    """Where a message can have only one call, each gets its own, followed by its result."""
    fitted: list[TemplateMessage] = []
    waiting: dict[str, TemplateMessage] = {}  # calls that go in just before their results
    for message in messages:
        if message["role"] != "tool":
            fitted += waiting.values()
            waiting.clear()
        elif call := waiting.pop(message.get("tool_call_id", ""), None):
            fitted.append(call)
        if calls := message.get("tool_calls"):
            together = len(calls) if native.several else 1
            message = native.message(message | {"tool_calls": calls[:together]})
            for call in calls[together:]:
                alone = {"role": "assistant", "content": "", "tool_calls": [call]}
                waiting[call["id"]] = native.message(alone)
        fitted.append(message)
    return [*fitted, *waiting.values()]


def with_calls_as_text(
    messages: Iterable[TemplateMessage], format: CallFormat
) -> list[TemplateMessage]:
    """Calls become the assistant's text, and their results the user's."""
    fitted: list[TemplateMessage] = []
    follows_result = False
    for message in messages:
        role = message["role"]
        text = message["content"]
        if "tool_calls" in message:
            calls = [call["function"] for call in message["tool_calls"]]
            written = format.write((call["name"], _dumps(call["arguments"])) for call in calls)
            rest = {key: value for key, value in message.items() if key != "tool_calls"}
            message = rest | {"content": _joined(text, written, gap="\n")}
        elif role == "tool":
            message = {"role": "user", "content": f"<tool_response>\n{text}\n</tool_response>"}
        if follows_result and message["role"] == "user":  # many templates want turns to alternate
            message = message | {"content": _joined(fitted.pop()["content"], message["content"])}
        fitted.append(message)
        follows_result = role == "tool"
    return fitted


def with_tools_described(
    messages: list[TemplateMessage], definitions: list[dict[str, Any]], format: CallFormat
) -> list[TemplateMessage]:
    """Says in the system message which tools there are, and how to call one."""
    listing = "\n".join(_dumps(tool["function"]) for tool in definitions)
    example = format.write([("the tool's name", '{"a parameter": "its value"}')])
    text = (
        f"You can use these tools:\n<tools>\n{listing}\n</tools>\n\nTo use one, write this and "
        f"wait for the result:\n{example}\nIf you need no tool, or have its result, just answer."
    )
    first, *rest = messages
    if first["role"] == "system":
        return [first | {"content": _joined(first["content"], text)}, *rest]
    return [{"role": "system", "content": text}, *messages]


def with_systems_folded(
    messages: list[TemplateMessage], *, keeps_first: bool
) -> list[TemplateMessage]:
    """Joins each system message to a neighbour of role user or system, or makes it the user's.

    With `keeps_first`, one that opens the conversation stays as it is.
    """
    fitted: list[TemplateMessage] = []
    follows_system = False  # whether the last one was a system message, which a user's may join
    for message in messages:
        is_system = message["role"] == "system" and (bool(fitted) or not keeps_first)
        last_role = fitted[-1]["role"] if fitted else None
        joins_as_system = is_system and last_role in ("system", "user")
        joins_as_user = follows_system and message["role"] == "user"
        if joins_as_system or joins_as_user:
            text = _joined(fitted[-1]["content"], message["content"])
            fitted[-1] = fitted[-1] | {"content": text}
        else:
            fitted.append(message | {"role": "user"} if is_system else message)
        follows_system = is_system and fitted[-1]["role"] == "user"
    return fitted


def _joined(*texts: str, gap: str = "\n\n") -> str:
    return gap.join(filter(None, texts))


def _dumps(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
