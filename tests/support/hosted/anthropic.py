"""Anthropic's own route, by the types of anthropic 2.25 and its guide to preserved thinking."""

import hashlib
import json

from aiohttp import web

from support.hosted.others import Anthropic
from support.hosted.service import KEY, MODEL, PROMPT_TOKENS, RefusedError, tokens_in

CACHED_TOKENS = 30
_FIELDS = {
    *("cache_control", "container", "context_management", "max_tokens", "messages", "metadata"),
    *("model", "output_config", "service_tier", "stop_sequences", "stream", "system", "thinking"),
    *("tool_choice", "tools"),
}
_UNBOUND = (
    "Invalid `signature` in `thinking` block. The block is bound to a different conversation. "
    'Remove the block, or set `thinking.block_binding.prefix_mismatch_behavior` to "drop_block".'
)


class AnthropicMessages(Anthropic):
    """A newer model: it takes no prefill and no sampler, and binds a thought to all before it.

    Attributes:
        headers: Of the last request to its own route.
    """

    def check_key(self, request):
        if not request.path.startswith("/v1/messages"):
            super().check_key(request)
            return
        self.headers = request.headers
        if request.headers.get("x-api-key") != KEY:
            raise RefusedError("invalid x-api-key", 401)
        if "anthropic-version" not in request.headers:
            raise RefusedError("anthropic-version: header is required")

    def prefill(self, request, body):
        if body["messages"][-1]["role"] == "assistant":
            raise RefusedError("This model does not support assistant message prefill.")
        return ""

    def error_body(self, refused):
        kind = {401: "authentication_error", 429: "rate_limit_error", 529: "overloaded_error"}
        about = {"type": kind.get(refused.status, "invalid_request_error"), "message": str(refused)}
        return {"type": "error", "error": about}

    async def route(self, request, body):
        if not request.path.startswith("/v1/messages"):
            return await super().route(request, body)
        self.check_keys(body, _FIELDS, "")
        if request.path == "/v1/messages/count_tokens":
            return web.json_response({"input_tokens": PROMPT_TOKENS})
        self._check_turns(request, body)
        turn = self.next_turn(body, body["messages"], self.prefill(request, body))
        events = list(self._events(body, turn))
        if body.get("stream"):
            return await self.stream(request, events)
        text = {"content": [{"type": "text", "text": turn.text}], **events[-2]["delta"]}
        return web.json_response(events[0]["message"] | text)

    def unknown(self, name):
        return RefusedError(f"{name}: Extra inputs are not permitted")

    def _check_turns(self, request, body):
        if "max_tokens" not in body:
            raise RefusedError("max_tokens: Field required")
        binding = body.get("thinking", {}).get("block_binding")
        if binding and "thinking-binding" not in request.headers.get("anthropic-beta", ""):
            raise self.unknown("thinking.block_binding")
        waiting = set()
        for number, message in enumerate(body["messages"]):
            self.check_keys(message, {"role", "content"}, f"messages.{number}.")
            blocks = message["content"] if isinstance(message["content"], list) else []
            if waiting != {one["tool_use_id"] for one in blocks if one["type"] == "tool_result"}:
                raise RefusedError("Each `tool_use` must have its `tool_result` next.")
            waiting = {one["id"] for one in blocks if one["type"] == "tool_use"}
            for block in (one for one in blocks if one["type"] == "thinking"):
                of_text, _, of_prefix = block["signature"].partition("+")
                if block["thinking"] and of_text != _digest(block["thinking"]):
                    raise RefusedError("`thinking` blocks cannot be modified.")
                if of_prefix != _prefix_digest(body, number) and not binding:
                    raise RefusedError(_UNBOUND)

    def _events(self, body, turn):
        usage = {"input_tokens": PROMPT_TOKENS, "cache_read_input_tokens": CACHED_TOKENS}
        head = {"id": f"msg_{len(self.bodies)}", "type": "message", "role": "assistant"}
        head |= {"model": MODEL, "content": [], "stop_reason": None, "stop_sequence": None}
        yield {"type": "message_start", "message": head | {"usage": usage | {"output_tokens": 1}}}
        yield {"type": "ping"}
        written = 0
        for index, (block, deltas) in enumerate(self._blocks(body, turn)):
            yield {"type": "content_block_start", "index": index, "content_block": block}
            for delta in deltas:
                written += 1
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        reason = turn.ending or ("tool_use" if turn.calls else "end_turn")
        ending = {"stop_reason": reason, "stop_sequence": None}
        yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": written}}
        yield {"type": "message_stop"}

    def _blocks(self, body, turn):
        if turn.thought:
            is_omitted = body.get("thinking", {}).get("display") == "omitted"
            signature = f"{_digest(turn.thought)}+{_prefix_digest(body, len(body['messages']))}"
            deltas = _deltas("thinking_delta", "thinking", "" if is_omitted else turn.thought)
            deltas.append({"type": "signature_delta", "signature": signature})
            yield {"type": "thinking", "thinking": "", "signature": ""}, deltas
        if turn.search:
            use = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
            yield (
                use,
                _deltas("input_json_delta", "partial_json", json.dumps({"query": turn.search})),
            )
            page = {
                "type": "web_search_result",
                "url": "https://example.org/",
                "title": turn.source,
            }
            found = [page | {"encrypted_content": "c2VhbGVk"}]
            yield {"type": "web_search_tool_result", "tool_use_id": use["id"], "content": found}, []
        if turn.source:  # a citation cuts the text, here inside its last word
            citation = {"type": "web_search_result_location", "url": "https://example.org/"}
            citation |= {"title": turn.source, "cited_text": "So.", "encrypted_index": "aW5kZXg="}
            yield {"type": "text", "text": ""}, _deltas("text_delta", "text", turn.text[:-3])
            cited = [{"type": "citations_delta", "citation": citation}]
            yield (
                {"type": "text", "text": ""},
                cited + _deltas("text_delta", "text", turn.text[-3:]),
            )
        elif turn.text:
            yield {"type": "text", "text": ""}, _deltas("text_delta", "text", turn.text)
        for number, (name, arguments) in enumerate(turn.calls):
            use = {"type": "tool_use", "id": f"toolu_{number}", "name": name, "input": {}}
            yield use, _deltas("input_json_delta", "partial_json", arguments)


def _deltas(kind, field, text):
    return [{"type": kind, field: token} for token in tokens_in(text)]


def _digest(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def _prefix_digest(body, turns):
    return _digest([body.get("system"), body.get("tools"), body["messages"][:turns]])
