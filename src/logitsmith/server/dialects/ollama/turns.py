"""Reads the messages of Ollama's dialect as the turns of a chat."""

import json
from collections.abc import Sequence
from itertools import count
from typing import Any

from pydantic import BaseModel

from logitsmith.api.messages import Content, Message, PastCall, TextPart, Unknown, not_messages
from logitsmith.chat.fields import validated
from logitsmith.errors import blame
from logitsmith.pacing import paced

# An image comes as bare base64, and a chat needs its type. Each format's first bytes tell it.
_IMAGE_TYPES = {"iVBORw0KGgo": "png", "R0lGOD": "gif", "UklGR": "webp"}


class Function(BaseModel):
    """What an earlier call asked for."""

    name: str
    arguments: dict[str, Any] | None = None


class Call(BaseModel):
    """One of a message's `tool_calls`."""

    id: str | None = None
    function: Function


class OwnMessage(BaseModel):
    """A message as Ollama has it."""

    role: str
    content: str = ""
    thinking: str = ""
    images: list[str] = []
    tool_calls: list[Call] = []
    tool_name: str | None = None
    tool_call_id: str | None = None


def turns_in(given: object, *, names_results: bool = False) -> list[Message]:
    """Gives each call an id, and each result its call's, since most clients send neither.

    Only if it `names_results` does a result have its tool's name, which strict upstreams refuse.
    """
    turns = []
    ids = (f"call{number:05}" for number in count())
    unanswered: list[tuple[Call, str]] = []
    for own in _validated(given):
        turn = Message(own.role.lower(), with_images(own.content, own.images))
        if own.tool_calls:
            unanswered = list(zip(own.tool_calls, ids, strict=False))
            turn = turn._replace(calls=[_past_call(*pair) for pair in unanswered])
        elif turn.role == "tool" and unanswered:
            call, call_id = unanswered.pop(_place_of_call(own, unanswered))
            name = call.function.name if names_results else None
            turn = turn._replace(call_id=call_id, name=name)
        turns.append(turn._replace(thought=own.thinking or None))
    if len(turns) > 1 and turns[-1].role == "assistant" and not turns[-1].calls:
        turns[-1] = turns[-1]._replace(is_prefix=True)
    return turns


def with_images(text: str, images: Sequence[str]) -> Content:
    if not images:
        return text
    return [*map(_image_part, images), TextPart(text)]


def _validated(given: object) -> list[OwnMessage]:
    with blame("messages"):
        if not (isinstance(given, list) and all(isinstance(one, dict) for one in given)):
            raise not_messages(given)
        return [validated(OwnMessage, message) for message in paced(given, 256)]


def _past_call(call: Call, call_id: str) -> PastCall:
    arguments = json.dumps(call.function.arguments or {}, ensure_ascii=False)
    return PastCall(call.function.name, arguments, call_id)


def _place_of_call(result: OwnMessage, unanswered: Sequence[tuple[Call, str]]) -> int:
    """Finds the call that a result answers: by its id, or its tool's name, or else by order."""
    ids = [call.id for call, _ in unanswered]
    if result.tool_call_id and result.tool_call_id in ids:
        return ids.index(result.tool_call_id)
    names = [call.function.name for call, _ in unanswered]
    return names.index(result.tool_name) if result.tool_name in names else 0


def _image_part(data: str) -> Unknown:
    kinds = (kind for start, kind in _IMAGE_TYPES.items() if data.startswith(start))
    url = f"data:image/{next(kinds, 'jpeg')};base64,{data}"
    return Unknown({"type": "image_url", "image_url": {"url": url}})
