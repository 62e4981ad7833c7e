"""Reads an upstream's response that has passed through unchanged, for the record of it.

The response is whole or a stream, which may break off anywhere. What is unreadable is skipped.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from logitsmith.api.messages import parse_messages
from logitsmith.backends.backend import Chat
from logitsmith.errors import RequestError
from logitsmith.server.audit.transcript import Returned, ReturnedReply
from logitsmith.server.dialects.openai.responses_native import turns_in
from logitsmith.server.reader import Json

_EVENT_END = re.compile(rb"\r\n\r\n|\n\n|\r\r")
_THOUGHT_FIELDS = ("reasoning_content", "reasoning")


def read_choices(request: Json, response: bytes) -> Returned:
    """Reads a chat or a completion."""
    replies = defaultdict[int, ReturnedReply](ReturnedReply)
    open_calls: dict[tuple[int, str], int] = {}  # each one's place in its reply's arguments
    response_id = None
    model = _text(request.get("model"))
    for document in _documents(response):
        response_id = response_id or _text(document.get("id"))
        model = _text(document.get("model")) or model
        for choice in _objects(document.get("choices")):
            index = choice.get("index")
            number = index if isinstance(index, int) else 0
            reply = replies[number]
            reply.finish_reason = _text(choice.get("finish_reason")) or reply.finish_reason
            reply.answer.append(_text(choice.get("text")))
            for message in _objects([choice.get("message") or choice.get("delta")]):
                _add_texts(reply, message)
                for call in _objects(message.get("tool_calls")):
                    key = (number, str(call.get("index")))
                    if key not in open_calls or _text(_function_of(call).get("name")):
                        open_calls[key] = len(reply.arguments)
                        reply.arguments.append("")
                    reply.arguments[open_calls[key]] += _arguments_of(call)
    ordered = [replies[number] for number in sorted(replies)]
    return Returned(response_id or None, model or None, _chat_of(request), ordered)


def read_response(request: Json, response: bytes) -> Returned:
    """Reads one of the Responses API. A stream's last event has all of it again."""
    whole: Json = {}
    reply = ReturnedReply()
    for document in _documents(response):
        is_event = "type" in document
        whole = next(_objects([document.get("response")]), whole) if is_event else document
        if document.get("type") == "response.output_text.delta":
            reply.answer.append(_text(document.get("delta")))
    if whole.get("status") in ("completed", "incomplete") and whole.get("output"):
        reply = _reply_in(whole)
    model = _text(whole.get("model")) or _text(request.get("model"))
    chat = None
    with suppress(RequestError):
        chat = Chat(list(turns_in(request)))
    return Returned(_text(whole.get("id")) or None, model or None, chat, [reply])


def _reply_in(response: Json) -> ReturnedReply:
    reply = ReturnedReply()
    for item in _objects(response.get("output")):
        parts = [*_objects(item.get("summary")), *_objects(item.get("content"))]
        texts = [_text(part.get("text")) + _text(part.get("refusal")) for part in parts]
        if item.get("type") == "message":
            reply.answer += texts if not reply.answer else ["\n\n", *texts]
        elif item.get("type") == "reasoning":
            reply.reasoning += [f"{text}\n\n" for text in texts]
        elif "arguments" in item or "input" in item:
            reply.arguments.append(_arguments_of({"function": item}))
    details = next(_objects([response.get("incomplete_details")]), {})
    if response["status"] == "completed":
        reply.finish_reason = "tool_calls" if reply.arguments else "stop"
    elif details.get("reason") == "content_filter":
        reply.finish_reason = "content_filter"
    else:
        reply.finish_reason = "length"
    return reply


def _documents(response: bytes) -> Iterator[Json]:
    """Yields the whole response, or else the data of each of its events."""
    texts = [response]
    if not response.lstrip().startswith(b"{"):
        texts = [_data_of(event) for event in _EVENT_END.split(response)]
    for text in texts:
        with suppress(ValueError, RecursionError):  # as for [DONE], or a stream that was left
            yield from _objects([json.loads(text)])


def _data_of(event: bytes) -> bytes:
    lines = event.splitlines()
    return b"\n".join(line.removeprefix(b"data:") for line in lines if line.startswith(b"data:"))


def _add_texts(reply: ReturnedReply, message: Json) -> None:
    thoughts = (_text(message.get(name)) for name in _THOUGHT_FIELDS)
    reply.reasoning.append(next(filter(None, thoughts), ""))  # some upstreams send both
    content = message.get("content")
    reply.answer += [_text(content), _text(message.get("refusal"))]
    for part in _objects(content):
        reply.answer.append(_text(part.get("text")))
        reply.reasoning += [_text(piece.get("text")) for piece in _objects(part.get("thinking"))]


def _function_of(call: Json) -> Json:
    return next(_objects([call.get("function") or call.get("custom")]), {})


def _arguments_of(call: Json) -> str:
    function = _function_of(call)
    given = function.get("arguments", function.get("input"))
    return json.dumps(given) if isinstance(given, dict) else _text(given)


def _chat_of(request: Json) -> Chat | None:
    with suppress(RequestError):
        return Chat(parse_messages(request.get("messages")))
    return None


def _objects(listing: Any) -> Iterator[Json]:
    if isinstance(listing, list):
        yield from (item for item in listing if isinstance(item, dict))


def _text(value: object) -> str:
    return value if isinstance(value, str) else ""
