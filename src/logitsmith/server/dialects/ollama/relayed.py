"""Makes out what a response holds that has passed through one of Ollama's routes unchanged."""

import json
from contextlib import suppress

from logitsmith.api.messages import Message
from logitsmith.backends.backend import Chat
from logitsmith.errors import RequestError
from logitsmith.server.audit.transcript import Returned, ReturnedReply
from logitsmith.server.dialects.documents import as_object, as_text, objects_in, parsed
from logitsmith.server.dialects.ollama.turns import turns_in
from logitsmith.server.reader import Json


def read_lines(request: Json, response: bytes) -> Returned:
    reply = ReturnedReply()
    for line in parsed(response.splitlines()):
        message = as_object(line.get("message"))
        reply.answer.append(as_text(message.get("content") or line.get("response")))
        reply.reasoning.append(as_text(message.get("thinking") or line.get("thinking")))
        for call in objects_in(message.get("tool_calls")):
            reply.arguments.append(json.dumps(as_object(call.get("function")).get("arguments")))
        if reason := as_text(line.get("done_reason")):
            reply.finish_reason = "tool_calls" if reply.arguments and reason == "stop" else reason
    return Returned(None, as_text(request.get("model")) or None, _chat_of(request), [reply])


def _chat_of(request: Json) -> Chat | None:
    if "messages" not in request:
        system = Message("system", as_text(request.get("system")))
        return Chat([system, Message("user", as_text(request.get("prompt")))])
    with suppress(RequestError):
        return Chat(turns_in(request["messages"]))
    return None
