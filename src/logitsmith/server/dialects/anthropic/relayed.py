"""Makes out what a response holds that has passed through `/v1/messages` unchanged."""

import json
from contextlib import suppress

from logitsmith.backends.backend import Chat
from logitsmith.errors import RequestError
from logitsmith.server.audit.transcript import Returned, ReturnedReply
from logitsmith.server.dialects.anthropic.turns import turns_in
from logitsmith.server.dialects.documents import as_object, as_text, documents_in, objects_in
from logitsmith.server.reader import Json

_FINISH_REASONS = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
    "tool_use": "tool_calls",
}


def read_message(request: Json, response: bytes) -> Returned:
    head: Json = {}
    reply = ReturnedReply()
    calls: dict[str, list[str]] = {}  # the fragments of each one's input, by its block's index
    for document in documents_in(response):
        delta = as_object(document.get("delta"))
        head = head or as_object(document.get("message", document if "id" in document else {}))
        for block in [*objects_in(document.get("content")), delta]:
            reply.answer.append(as_text(block.get("text")))
            reply.reasoning.append(as_text(block.get("thinking")))
            if block.get("input"):
                reply.arguments.append(json.dumps(block["input"]))
        if "partial_json" in delta:
            fragments = calls.setdefault(str(document.get("index")), [])
            fragments.append(as_text(delta["partial_json"]))
        if reason := as_text(document.get("stop_reason") or delta.get("stop_reason")):
            reply.finish_reason = _FINISH_REASONS.get(reason, "stop")
    reply.arguments += map("".join, calls.values())
    chat = None
    with suppress(RequestError):
        chat = Chat(turns_in(request))
    model = as_text(head.get("model")) or as_text(request.get("model"))
    return Returned(as_text(head.get("id")) or None, model or None, chat, [reply])
