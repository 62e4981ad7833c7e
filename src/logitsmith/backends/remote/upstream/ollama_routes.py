"""The bodies and the lines of Ollama's own routes, /api/generate and /api/chat."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from logitsmith.backends.backend import FOR_OLLAMA
from logitsmith.backends.remote.upstream.connection import Json
from logitsmith.backends.remote.upstream.exchange import UpstreamRequest
from logitsmith.errors import RequestError
from logitsmith.grammar.grammar import schema_of

SAMPLERS = frozenset(
    [
        "frequency_penalty",
        "min_p",
        "presence_penalty",
        "repeat_last_n",
        "repeat_penalty",
        "seed",
        "temperature",
        "top_k",
        "top_p",
        "typical_p",
    ]
)
_CLIENTS_OWN = {"keep_alive", "options", "shift", "think", "truncate"}
_OPENAIS_DEFAULTS = {"temperature": 1, "top_p": 1}  # its own clients get the model's instead


def generate_body(request: UpstreamRequest) -> Json:
    """Returns the body that continues a raw text."""
    if not (isinstance(request.prompt, str) and request.prompt):  # with none, it loads the model
        message = "prompt: Ollama takes only a text that is not empty. Give one."
        raise RequestError(message, param="prompt")
    body = _common_body(request)
    body["prompt"] = request.prompt + request.written.answer
    body |= {"raw": True, "think": False}  # or it would take the thought out of the text
    # It would cut the front off a long text, and the system prompt with it, at each request.
    return body | {"truncate": False, "shift": False}


def chat_body(request: UpstreamRequest, messages: Sequence[Mapping[str, Any]]) -> Json:
    """Returns the body that answers a chat, or continues its last message."""
    body = _common_body(request)
    if effort := body.pop("reasoning_effort", None):
        body.setdefault("think", effort != "none" and effort)
    return body | {"messages": list(map(_own_message, messages))}


def as_chunk(line: Json) -> Json:
    """Returns a line of those routes in OpenAI's shape, and any other as it is."""
    if "done" not in line:
        return line
    choice: Json = {"text": line.get("response"), "logprobs": {"content": line.get("logprobs")}}
    if isinstance(message := line.get("message"), dict):
        choice["delta"] = {
            "content": message.get("content"),
            "reasoning": message.get("thinking"),
            "tool_calls": list(map(_as_fragment, message.get("tool_calls") or ())),
        }
    if not line["done"]:
        return {"choices": [choice]}
    choice["finish_reason"] = line.get("done_reason") or "stop"
    usage = {
        "prompt_tokens": line.get("prompt_eval_count"),
        "completion_tokens": line.get("eval_count"),
    }
    return {"choices": [choice], "usage": usage}


def _common_body(request: UpstreamRequest) -> Json:
    body = dict(request.fields)
    clients = body.pop(FOR_OLLAMA, None)
    options = dict(_OPENAIS_DEFAULTS)
    if isinstance(clients, dict):
        options = {}
        body |= {name: clients[name] for name in clients.keys() & _CLIENTS_OWN}
    options |= {name: body.pop(name) for name in SAMPLERS if name in body}
    if isinstance(body.get("options"), dict):
        options |= body["options"]
    options["num_predict"] = -1 if request.max_tokens is None else request.max_tokens
    if (schema := schema_of(body.pop("response_format", {}))) is not None:
        body["format"] = schema
    if request.alternatives is not None:
        body |= {"logprobs": True, "top_logprobs": request.alternatives}
    return body | {"model": request.model, "options": options}


def _own_message(message: Mapping[str, Any]) -> Json:
    content = message.get("content") or ""
    parts: list[Json] = (
        content if isinstance(content, list) else [{"type": "text", "text": content}]
    )
    images = [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]
    own = {
        "content": "\n".join(part["text"] for part in parts if part["type"] == "text"),
        "thinking": message.get("reasoning_content") or message.get("reasoning"),
        "images": [url.partition("base64,")[2] for url in images],
        "tool_calls": list(map(_own_call, message.get("tool_calls") or ())),
        "tool_call_id": message.get("tool_call_id"),
        "tool_name": message.get("name"),
    }
    return {"role": message["role"], **{name: value for name, value in own.items() if value}}


def _own_call(call: Mapping[str, Any]) -> Json:
    """The arguments are an object there. Ollama itself refuses any that are not."""
    function = dict(call.get("function") or {})
    with suppress(KeyError, TypeError, ValueError):
        function["arguments"] = json.loads(function["arguments"])
    return {"id": call.get("id"), "function": function}


def _as_fragment(call: Json) -> Json:
    function = call["function"]
    arguments = json.dumps(function.get("arguments") or {}, ensure_ascii=False)
    named = {"name": function["name"], "arguments": arguments}
    return {"index": function.get("index"), "id": call.get("id"), "function": named}
