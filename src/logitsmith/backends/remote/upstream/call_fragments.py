"""Puts the fragments of a stream's tool calls together."""

import json
from dataclasses import dataclass, field
from typing import Any

from logitsmith.api.replies import ToolCall
from logitsmith.backends.remote.upstream.event_stream import is_json
from logitsmith.backends.remote.upstream.extras import accumulated
from logitsmith.backends.remote.upstream.failures import unreadable

_KNOWN = ("index", "id", "type", "function")


@dataclass(slots=True)
class _Call:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: dict[str, Any] = field(default_factory=dict)


class CallFragments:
    """The calls of one stream. Servers differ in how they tell one from the next."""

    def __init__(self) -> None:
        self._calls: list[_Call] = []
        self._by_index: dict[object, _Call] = {}  # the latest that had each

    def add(self, fragment: dict[str, Any]) -> int:
        """Takes an entry of a delta's `tool_calls`, and returns the length of its arguments."""
        function = fragment.get("function") or {}
        call_id = _text(fragment.get("id"))
        name = _text(function.get("name"))
        arguments = function.get("arguments")
        if isinstance(arguments, dict):  # as Mistral may send them
            arguments = json.dumps(arguments, ensure_ascii=False)
        arguments = _text(arguments)
        call = self._call_for(fragment.get("index"), call_id, name, arguments)
        call.id = call.id or call_id
        if name != call.name:  # some servers repeat it with each fragment
            call.name += name
        call.arguments.append(arguments)
        for key, value in fragment.items():
            if key not in _KNOWN and value is not None and call.extra.get(key) != value:
                call.extra[key] = accumulated(call.extra.get(key), value)
        return len(arguments)

    def whole_calls(self) -> list[ToolCall]:
        return [
            ToolCall(
                whole_text(call.name), whole_text("".join(call.arguments)), call.id, call.extra
            )
            for call in self._calls
        ]

    def _call_for(self, index: object, call_id: str, name: str, arguments: str) -> _Call:
        """Returns the call that a fragment belongs to, which may be a new one."""
        call = self._by_index.get(index)
        if call and call_id and call_id != call.id:
            call = next((other for other in self._calls if other.id == call_id), call)
        if call is None or _begins_another(call, call_id, name, arguments):
            call = _Call()
            self._calls.append(call)
        self._by_index[index] = call
        self._by_index[None] = call
        return call


def whole_text(text: str) -> str:
    """Joins the halves of surrogate pairs, and writes U+FFFD for one that is alone."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _begins_another(call: _Call, call_id: str, name: str, arguments: str) -> bool:
    """Gemini gives every call the index 0, and some servers give none."""
    if not (name and call.name):
        return False
    if call_id and call.id and call_id != call.id:
        return True
    is_complete = is_json("".join(call.arguments))
    return is_complete and (bool(arguments.strip()) or name != call.name)


def _text(value: object) -> str:
    if value is not None and not isinstance(value, str):
        raise unreadable()
    return value or ""
