"""The services that have their own version of OpenAI's chat route."""

import json
import re
from itertools import cycle, pairwise

from support.hosted.openai import MESSAGE_KEYS, OpenAi
from support.hosted.service import RefusedError, Service, tokens_in

SIGNATURE = "c2lnbmVkIGJ5IHRoZSBtYWtlcg=="
_USUAL_FIELDS = {
    *("model", "messages", "stream", "max_tokens", "stop", "temperature", "top_p"),
    *("tools", "tool_choice", "response_format", "reasoning_effort"),
}
_PENALTIES = {"frequency_penalty", "presence_penalty"}


def _with_keys(*of_assistant):
    return MESSAGE_KEYS | {"assistant": {*MESSAGE_KEYS["assistant"], *of_assistant}}


def _last_text(body):
    last = body["messages"][-1]
    return last["content"] if last["role"] == "assistant" else ""


class Gemini(Service):
    """It signs a turn's first call, gives every call the index 0, and wraps errors in a list."""

    base = "/v1beta/openai"
    listing = {"id": "models/chosen", "owned_by": "google"}
    fields = _USUAL_FIELDS | {"stream_options", "max_completion_tokens", "extra_body", "n"}
    message_keys = _with_keys("extra_content")
    call_keys = Service.call_keys | {"extra_content"}
    _SIGNED = {"google": {"thought_signature": SIGNATURE}}

    def error_body(self, refused):
        name = "RESOURCE_EXHAUSTED" if refused.status == 429 else "INVALID_ARGUMENT"
        return [{"error": {"code": refused.status, "message": str(refused), "status": name}}]

    def unknown(self, name):
        return RefusedError(f'Invalid JSON payload received. Unknown name "{name}".')

    def check(self, body):
        super().check(body)
        for message in body["messages"]:
            for first in (message.get("tool_calls") or ())[:1]:
                if first.get("extra_content") != self._SIGNED:
                    raise RefusedError("Function call is missing a thought_signature.")

    def call_deltas(self, turn):
        for number, (name, arguments) in enumerate(turn.calls):
            function = {"name": name, "arguments": arguments}
            call = {"index": 0, "id": f"call_{number}", "type": "function", "function": function}
            yield {"tool_calls": [call if number else call | {"extra_content": self._SIGNED}]}

    def chunk(self, delta, reason=None):
        return super().chunk(delta, "stop" if reason == "tool_calls" else reason)


class Mistral(Service):
    """It has a thought as a part of the content, and continues a message that is a `prefix`."""

    listing = {"owned_by": "mistralai", "max_context_length": 131072}
    fields = {
        *(_USUAL_FIELDS | _PENALTIES),
        *("random_seed", "metadata", "min_tokens", "repetition_penalty", "top_k", "n"),
        *("logprobs", "top_logprobs", "prediction", "parallel_tool_calls", "safe_prompt"),
    }
    message_keys = {
        "system": {"role", "content"},
        "user": {"role", "content"},
        "assistant": {"role", "content", "tool_calls", "prefix"},
        "tool": {"role", "content", "tool_call_id", "name"},
    }
    call_keys = Service.call_keys | {"index"}
    warmest = 1.5
    tells_usage_unasked = True

    def error_body(self, refused):
        message = str(refused)
        if refused.param:
            message = {"detail": [{"loc": ["body", refused.param], "msg": message}]}
        return {"object": "error", "message": message, "type": "invalid_request_error"}

    def unknown(self, name):
        return RefusedError("Extra inputs are not permitted", 422, param=name)

    def check(self, body):
        super().check(body)
        messages = body["messages"]
        if ("tool", "user") in pairwise(message["role"] for message in messages):
            raise RefusedError("Unexpected role 'user' after role 'tool'")
        if messages[-1]["role"] == "assistant" and not messages[-1].get("prefix"):
            raise RefusedError("Expected last role User or Tool, or Assistant with prefix True")
        for message in messages:
            ids = [call["id"] for call in message.get("tool_calls", ())]
            if not all(re.fullmatch(r"[a-zA-Z0-9]{9}", one) for one in ids):
                raise RefusedError("A call's id must have nine letters or digits.")
            thinks = any(turn.thought for turn in self.turns)
            if ids and thinks and SIGNATURE not in json.dumps(message.get("content")):
                raise RefusedError("A thought must come back with its signature.")

    def prefill(self, request, body):
        content = _last_text(body)
        self._prefill = content[-1].get("text", "") if isinstance(content, list) else content
        return self._prefill

    def chunks(self, body, turn, limit):
        first, *others = super().chunks(body, turn, limit)
        first["choices"][0]["delta"]["content"] = self._prefill  # which it says again
        *middle, ending, counted = others
        return [first, *middle, ending | {"usage": counted["usage"]}]

    def thought_deltas(self, turn):
        for token in tokens_in(turn.thought):
            yield {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": token}]}]}
        if turn.thought:
            yield {"content": [{"type": "thinking", "thinking": [], "signature": SIGNATURE}]}

    def call_deltas(self, turn):
        calls = [
            {"id": f"abcDEF12{n}", "index": n, "function": {"name": name, "arguments": arguments}}
            for n, (name, arguments) in enumerate(turn.calls)
        ]
        return [{"tool_calls": calls}] if calls else []


class DeepSeek(Service):
    """It continues a message only under /beta, and wants a calling turn's thought back."""

    listing = {"owned_by": "deepseek"}
    fields = _USUAL_FIELDS | _PENALTIES | {"stream_options", "logprobs", "top_logprobs", "thinking"}
    message_keys = _with_keys("prefix", "reasoning_content")
    tells_usage_unasked = True

    async def route(self, request, body):
        if request.path == "/beta/chat/completions":
            return await self.chat(request, body)
        return await super().route(request, body)

    def check(self, body):
        super().check(body)
        thinks = any(turn.thought for turn in self.turns)
        for message in body["messages"]:
            if thinks and message.get("tool_calls") and not message.get("reasoning_content"):
                raise RefusedError("The reasoning_content must be passed back to the API.")

    def prefill(self, request, body):
        if not body["messages"][-1].get("prefix"):
            return ""
        if not request.path.startswith("/beta/"):
            raise RefusedError("prefix is only available when using beta api")
        if body.get("tools"):
            raise RefusedError("Function call should not be used with prefix")
        return _last_text(body)

    def thought_deltas(self, turn):
        return [{"content": None, "reasoning_content": token} for token in tokens_in(turn.thought)]

    def usage(self, written):
        return super().usage(written) | {"prompt_cache_hit_tokens": 32}


class OpenRouter(Service):
    """Its providers take turns. Only Alpha continues a text, and all want 16 tokens or more."""

    base = "/api/v1"
    listing = {"canonical_slug": "maker/chosen", "context_length": 200000}
    fields = {
        *(OpenAi.fields | {"provider", "reasoning", "plugins", "models", "session_id"}),
        *("top_k", "top_a", "min_p", "repetition_penalty"),
    }
    # Its SDK does not have the last of these, which its guide names as a synonym.
    message_keys = _with_keys("reasoning", "reasoning_details", "reasoning_content")
    tells_usage_unasked = True

    def __init__(self, *turns, providers=("Alpha",)):
        super().__init__(*turns)
        self._providers = cycle(providers)
        self._provider = ""

    def error_body(self, refused):
        raw = json.dumps({"error": {"message": str(refused)}})
        about = {"code": refused.status, "metadata": {"raw": raw, "provider_name": "Alpha"}}
        return {"error": {"message": "Provider returned error", **about}}

    def check(self, body):
        super().check(body)
        preferences = body.get("provider", {})
        self.check_keys(preferences, {"order", "only", "allow_fallbacks", "sort"}, "provider.")
        if body.get("max_tokens", 16) < 16:
            raise RefusedError("max_output_tokens must be at least 16")
        signs = any(turn.thought for turn in self.turns)
        for message in body["messages"]:
            details = message.get("reasoning_details") or [{}]
            if signs and message.get("tool_calls") and details[0].get("signature") != SIGNATURE:
                raise RefusedError("A thinking block must come first, with its signature.")

    def prefill(self, request, body):
        pinned = body.get("provider", {}).get("order")
        is_trial = "quick brown fox" in json.dumps(body)
        self._provider = "Alpha" if is_trial else pinned[0] if pinned else next(self._providers)
        return _last_text(body) if self._provider == "Alpha" else ""

    def thought_deltas(self, turn):
        detail = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
        for token in tokens_in(turn.thought):
            yield {"reasoning": token, "reasoning_details": [detail | {"text": token}]}
        if turn.thought:
            yield {"reasoning_details": [detail | {"signature": SIGNATURE}]}

    def chunk(self, delta, reason=None):
        return super().chunk(delta, reason) | {"provider": self._provider}

    def usage(self, written):
        return super().usage(written) | {"cost": 0.25, "is_byok": False}

    def framed(self, event):
        return b": OPENROUTER PROCESSING\n\n" + super().framed(event)


class Anthropic(Service):
    """Its route for OpenAI's clients, with an older model that still takes a prefill."""

    fields = OpenAi.fields
    message_keys = MESSAGE_KEYS

    def listed(self, path):
        raise RefusedError("x-api-key header is required", 401)

    def prefill(self, request, body):
        text = _last_text(body)
        if text != text.rstrip():
            raise RefusedError("final assistant content cannot end with trailing whitespace")
        return text
