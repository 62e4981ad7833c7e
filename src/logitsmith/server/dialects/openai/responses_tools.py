"""Offers the tools of a Responses request to a chat, which knows only plain functions.

Codex groups functions in a `namespace`, and has `custom` tools that take a text. Each becomes a
function, and its calls are given back in their own shape.
"""

import hashlib
import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from logitsmith.api.messages import PastCall
from logitsmith.api.notices import of_skipped_tools
from logitsmith.api.replies import ToolCall
from logitsmith.errors import Notice, RequestError, quote
from logitsmith.pacing import paced
from logitsmith.server.reader import Json

_LONGEST_NAME = 64  # that the hosted APIs take
# What a chat request says of a tool and of a format. Strict upstreams refuse any other key.
_CHAT_KEYS = {
    "function": ("name", "description", "parameters", "strict"),
    "json_schema": ("name", "description", "schema", "strict"),
}
_TAKES_TEXT = {
    "type": "object",
    "properties": {"input": {"type": "string"}},
    "required": ["input"],
    "additionalProperties": False,
}


class OfferedTool(NamedTuple):
    """A function or a custom tool, as the client described it, and the namespace that it is in."""

    given: Json
    namespace: Json | None = None

    @property
    def takes_text(self) -> bool:
        return self.given.get("type") == "custom"


class Toolbox:
    """The tools of one request.

    Attributes:
        offered: Those that a model can call, by their names in the chat.
        functions: The same, as a chat request has them. What cannot be read is for later checks.
        skipped: The types of those that only OpenAI's own server has.
    """

    def __init__(self, tools: object, items: object) -> None:
        """`items` is the request's `input`, which may offer more."""
        self.offered: dict[str, OfferedTool] = {}
        self.functions: list[object] = []
        self.skipped: list[str] = []
        for tool in paced(tools if isinstance(tools, list) else [], 256):
            self._add(tool, None)
        for tool in _tools_among(items if isinstance(items, list) else []):
            self._add(tool, None, may_repeat=True)

    def notices(self) -> list[Notice]:
        return [of_skipped_tools(self.skipped)] if self.skipped else []

    def choice(self, given: object) -> object:
        """Returns a `tool_choice` as a chat request has it."""
        match given:
            case {"type": "allowed_tools", "tools": [*allowed], "mode": mode}:
                named = [self.choice(tool) for tool in allowed if not self._is_skipped(tool)]
                return {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": named}}
            case {"type": "function" | "custom", "name": str(name), **rest}:
                return nested({"type": "function", "name": _flat_name(name, rest.get("namespace"))})
        return given

    def past_call(self, item: Json) -> PastCall:
        """Returns an item of `input` that is a call, as the model is to see it."""
        name = item.get("name")
        if not isinstance(name, str):
            raise RequestError(f"a tool call needs its function's name, not {quote(name)}.")
        arguments = item.get("arguments") or "{}"
        if item["type"] == "custom_tool_call":
            arguments = json.dumps({"input": item.get("input") or ""}, ensure_ascii=False)
        return PastCall(_flat_name(name, item.get("namespace")), arguments, item.get("call_id"))

    def item_of(self, call: ToolCall) -> Json:
        """Returns a reply's call in the shape of the tool that the client offered."""
        tool = self.offered.get(call.name, OfferedTool({"name": call.name}))
        item = {"type": "function_call", "call_id": call.id, "name": tool.given["name"]}
        if tool.namespace:
            item["namespace"] = tool.namespace["name"]
        if tool.takes_text:
            return item | {"type": "custom_tool_call", "input": _text_in(call.arguments)}
        return item | {"arguments": call.arguments}

    def _add(self, tool: Any, namespace: Json | None, *, may_repeat: bool = False) -> None:
        match tool:
            case {"type": "namespace", "name": str(), "tools": [*members]} if not namespace:
                for member in paced(members, 256):
                    self._add(member, dict(tool), may_repeat=may_repeat)
            case {"type": "function" | "custom", "name": str(own_name)}:
                name = _flat_name(own_name, namespace["name"] if namespace else None)
                if not (may_repeat and name in self.offered):
                    self.offered[name] = OfferedTool(dict(tool), namespace)
                    self.functions.append(_as_function(name, self.offered[name]))
            case {"type": str(kind)} if kind not in ("function", "custom", "namespace"):
                self.skipped.append(kind)
            case _:
                self.functions.append(nested(tool))

    def _is_skipped(self, tool: object) -> bool:
        return isinstance(tool, dict) and tool.get("type") in self.skipped


def nested(flat: object) -> object:
    """A chat request has the details of a tool or a format one level down, under its type.

    >>> nested({"type": "function", "name": "f", "strict": None})
    {'type': 'function', 'function': {'name': 'f'}}
    """
    match flat:
        case {"type": "function" | "json_schema" as kind, **details} if kind not in details:
            given = [key for key in _CHAT_KEYS[kind] if details.get(key) is not None]
            return {"type": kind, kind: {key: details[key] for key in given}}
    return flat


def _tools_among(items: list[object]) -> Iterator[object]:
    for item in paced(items, 256):
        match item:
            case {"type": "additional_tools" | "tool_search_output", "tools": [*tools]}:
                yield from tools


def _as_function(name: str, tool: OfferedTool) -> object:
    function = tool.given | {"type": "function", "name": name}
    if tool.takes_text:
        about = [str(tool.given.get("description") or ""), "Give its whole input as one text."]
        match tool.given.get("format"):
            case {"syntax": str(syntax), "definition": str(grammar)}:
                about.append(f"That text must fit this {syntax} grammar:\n{grammar}")
        function |= {"description": "\n\n".join(about).strip(), "parameters": _TAKES_TEXT}
    return nested(function)


def _flat_name(name: str, namespace: object) -> str:
    """Returns the name that a tool has in the chat."""
    if not namespace:
        return name
    joined = f"{str(namespace).removesuffix('__')}__{name}"
    if len(joined) <= _LONGEST_NAME:
        return joined
    digest = hashlib.sha256(joined.encode()).hexdigest()[:8]
    return f"{digest}_{joined[len(digest) + 1 - _LONGEST_NAME :]}"


def _text_in(arguments: str) -> str:
    """Returns a custom tool's input. Some models write it bare, or under another key."""
    with suppress(ValueError, RecursionError):
        match json.loads(arguments):
            case {"input": str(text)}:
                return text
            case dict(other) if [type(value) for value in other.values()] == [str]:
                return str(*other.values())
    return arguments
