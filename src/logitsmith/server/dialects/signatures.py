"""Carries an upstream's signatures through a client of another dialect.

An upstream's chat may sign a thought or a call, and refuse the next turn without that. Such a
client sends back no field that it does not know, but it keeps an encrypted thought.
"""

import base64
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from logitsmith.api.messages import Message, PastCall
from logitsmith.api.replies import ToolCall

_PREFIX = "logitsmith."
_WANTED_BACK = (
    "reasoning_details",
    "reasoning_signature",
    "thinking_blocks",
    "extra_content",
    "provider_specific_fields",
)


def sealed(message: Mapping[str, Any], calls: Sequence[ToolCall]) -> str | None:
    """Returns the fields of a turn and of its calls as one opaque text, or None if it has none.

    >>> unsealed(sealed({}, [ToolCall("f", "{}", "a", {"extra_content": 1})]))
    {'message': {}, 'calls': {'a': {'extra_content': 1}}}
    """
    of_message = _wanted_back(message)
    of_calls = {call.id: _wanted_back(call.extra) for call in calls if _wanted_back(call.extra)}
    if not (of_message or of_calls):
        return None
    fields = json.dumps({"message": of_message, "calls": of_calls})
    return _PREFIX + base64.b64encode(fields.encode()).decode()


def unsealed(text: object) -> dict[str, Any] | None:
    """Returns those fields again, or None for any other value."""
    if not (isinstance(text, str) and text.startswith(_PREFIX)):
        return None
    with suppress(AttributeError, KeyError, RecursionError, TypeError, ValueError):
        fields = json.loads(base64.b64decode(text.removeprefix(_PREFIX)))
        calls = {call_id: _wanted_back(extra) for call_id, extra in fields["calls"].items()}
        return {"message": _wanted_back(fields["message"]), "calls": calls}
    return None


def with_signatures(message: Message, carried: Sequence[Mapping[str, Any]]) -> Message:
    """Gives a turn and its calls the fields that an upstream gave them, and wants back."""
    of_message: dict[str, Any] = {}
    of_calls: dict[str, Any] = {}
    for fields in carried:
        of_message |= fields.get("message", {})
        of_calls |= fields.get("calls", {})
    calls = [
        call._replace(extra=of_calls.get(str(call.id), {})) if isinstance(call, PastCall) else call
        for call in message.calls
    ]
    return message._replace(calls=calls, extra=of_message)


def _wanted_back(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name in _WANTED_BACK}
