"""Makes out what a response holds that has passed through one of OpenAI's routes unchanged."""

import json
from collections import defaultdict
from contextlib import suppress

from logitsmith.api.messages import parse_messages
from logitsmith.backends.backend import Chat
from logitsmith.errors import RequestError
from logitsmith.server.audit.transcript import Returned, ReturnedReply
from logitsmith.server.dialects.documents import as_object, as_text, documents_in, objects_in
from logitsmith.server.dialects.openai.responses_native import turns_in
from logitsmith.server.reader import Json

_THOUGHT_FIELDS = ("reasoning_content", "reasoning")


def read_choices(request: Json, response: bytes) -> Returned:
    """Reads a chat or a completion."""
    replies = defaultdict[int, ReturnedReply](ReturnedReply)
    open_calls: dict[tuple[int, str], int] = {}  # each one's place in its reply's arguments
    response_id = None
    model = as_text(request.get("model"))
    for document in documents_in(response):
        response_id = response_id or as_text(document.get("id"))
        model = as_text(document.get("model")) or model
        for choice in objects_in(document.get("choices")):
            index = choice.get("index")
            number = index if isinstance(index, int) else 0
            reply = replies[number]
            reply.finish_reason = as_text(choice.get("finish_reason")) or reply.finish_reason
            reply.answer.append(as_text(choice.get("text")))
            for message in objects_in([choice.get("message") or choice.get("delta")]):
                _add_texts(reply, message)
                for call in objects_in(message.get("tool_calls")):
                    key = (number, str(call.get("index")))
                    if key not in open_calls or as_text(_function_of(call).get("name")):
                        open_calls[key] = len(reply.arguments)
                        reply.arguments.append("")
                    reply.arguments[open_calls[key]] += _arguments_of(call)
    ordered = [replies[number] for number in sorted(replies)]
    return Returned(response_id or None, model or None, _chat_of(request), ordered)


def read_response(request: Json, response: bytes) -> Returned:
    """Reads one of the Responses API. A stream's last event has all of it again."""
    whole: Json = {}
    reply = ReturnedReply()
    for document in documents_in(response):
        is_event = "type" in document
        whole = next(objects_in([document.get("response")]), whole) if is_event else document
        if document.get("type") == "response.output_text.delta":
            reply.answer.append(as_text(document.get("delta")))
    if whole.get("status") in ("completed", "incomplete") and whole.get("output"):
        reply = _reply_in(whole)
    model = as_text(whole.get("model")) or as_text(request.get("model"))
    chat = None
    with suppress(RequestError):
        chat = Chat(list(turns_in(request)))
    return Returned(as_text(whole.get("id")) or None, model or None, chat, [reply])


def _reply_in(response: Json) -> ReturnedReply:
    reply = ReturnedReply()
    for item in objects_in(response.get("output")):
        parts = [*objects_in(item.get("summary")), *objects_in(item.get("content"))]
        texts = [as_text(part.get("text")) + as_text(part.get("refusal")) for part in parts]
        if item.get("type") == "message":
            reply.answer += texts if not reply.answer else ["\n\n", *texts]
        elif item.get("type") == "reasoning":
            reply.reasoning += [f"{text}\n\n" for text in texts]
        elif "arguments" in item or "input" in item:
            reply.arguments.append(_arguments_of({"function": item}))
    details = as_object(response.get("incomplete_details"))
    if response["status"] == "completed":
        reply.finish_reason = "tool_calls" if reply.arguments else "stop"
    elif details.get("reason") == "content_filter":
        reply.finish_reason = "content_filter"
    else:
        reply.finish_reason = "length"
    return reply


def _add_texts(reply: ReturnedReply, message: Json) -> None:
    thoughts = (as_text(message.get(name)) for name in _THOUGHT_FIELDS)
    reply.reasoning.append(next(filter(None, thoughts), ""))  # some upstreams send both
    content = message.get("content")
    reply.answer += [as_text(content), as_text(message.get("refusal"))]
    for part in objects_in(content):
        reply.answer.append(as_text(part.get("text")))
        reply.reasoning += [
            as_text(piece.get("text")) for piece in objects_in(part.get("thinking"))
        ]


def _function_of(call: Json) -> Json:
    return as_object(call.get("function") or call.get("custom"))


def _arguments_of(call: Json) -> str:
    function = _function_of(call)
    given = function.get("arguments", function.get("input"))
    return json.dumps(given) if isinstance(given, dict) else as_text(given)


def _chat_of(request: Json) -> Chat | None:
    with suppress(RequestError):
        return Chat(parse_messages(request.get("messages")))
    return None
