"""OpenAI and Azure. The installed SDK's types say what they take, and check what they send."""

from itertools import count

from aiohttp import web
from openai.types import chat
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses import ResponseStreamEvent
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from pydantic import TypeAdapter

from support.hosted.service import (
    KEY,
    MODEL,
    PROMPT_TOKENS,
    RefusedError,
    Service,
    cite,
    tokens_in,
)

HIDDEN_TOKENS = 64  # that a reasoning model spends on each reply
EVENT = TypeAdapter(ResponseStreamEvent)
MESSAGE_KEYS = {
    "system": chat.ChatCompletionSystemMessageParam.__annotations__.keys(),
    "developer": chat.ChatCompletionDeveloperMessageParam.__annotations__.keys(),
    "user": chat.ChatCompletionUserMessageParam.__annotations__.keys(),
    "assistant": {*chat.ChatCompletionAssistantMessageParam.__annotations__, "annotations"},
    "tool": chat.ChatCompletionToolMessageParam.__annotations__.keys(),
}


class OpenAi(Service):
    """It has chats and responses, and continues no text.

    Attributes:
        stored: The output of each response, by its id.
        searches: How often its hosted tool has run.
    """

    listing = {"object": "model", "owned_by": "system"}
    fields = frozenset(CompletionCreateParamsStreaming.__annotations__)
    message_keys = MESSAGE_KEYS
    reasons = False

    def __init__(self, *turns):
        super().__init__(*turns)
        self.stored = {}
        self.searches = 0
        self._numbers = count(1)

    async def route(self, request, body):
        if request.path != f"{self.base}/responses":
            return await super().route(request, body)
        items = body["input"]
        if isinstance(items, str):
            items = [{"role": "user", "content": items}]
        self.check_response(body, items)
        events = self._events(body, self.next_turn(body, items))
        numbered = [event | {"sequence_number": number} for number, event in enumerate(events)]
        for event in numbered:
            EVENT.validate_python(event)
        if not body.get("stream"):
            return web.json_response(numbered[-1]["response"])
        return await self.stream(request, numbered)

    def chunk(self, delta, reason=None):
        chunk = super().chunk(delta, reason)
        chunk |= {"service_tier": "default", "system_fingerprint": "fp_1", "obfuscation": "x"}
        chat.ChatCompletionChunk.model_validate(chunk)
        return chunk

    def check_response(self, body, items):
        self.check_keys(
            body, {*ResponseCreateParamsStreaming.__annotations__, "client_metadata"}, ""
        )
        if body.get("max_output_tokens", 16) < 16:
            raise RefusedError("Expected a value >= 16.", param="max_output_tokens")
        earlier = body.get("previous_response_id")
        if earlier and earlier not in self.stored:
            raise RefusedError("It was not found.", code="previous_response_not_found")
        items = [*self.stored.get(earlier, ()), *items]
        ids = {item.get("id") for item in items}
        calls = {item.get("call_id") for item in items if item.get("type", "").endswith("_call")}
        for item in items:
            kind, _, number = (item.get("id") or "").partition("_")
            if self.reasons and kind in ("msg", "fc") and f"rs_{number[:4]}" not in ids:
                raise RefusedError(f"{item['id']} came without its required 'reasoning' item.")
            if kind == "rs" and item.get("encrypted_content") != f"sealed{number}":
                raise RefusedError("The encrypted content could not be verified.")
            if item.get("type", "").endswith("_output") and item["call_id"] not in calls:
                raise RefusedError("No tool call found for that output.", param="input")

    def _events(self, body, turn):
        number = f"{next(self._numbers):04}"
        response = {
            "id": f"resp_{number}",
            "object": "response",
            "created_at": 1,
            "model": MODEL,
            "instructions": body.get("instructions"),
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "service_tier": "default",
        }
        begun = response | {"status": "in_progress", "output": []}
        yield {"type": "response.created", "response": begun}
        output = list(self.items(body, turn, number))
        self.stored[response["id"]] = output
        for index, item in enumerate(output):
            yield from _events_of_item(item, index)
        hidden = HIDDEN_TOKENS * self.reasons
        written = len(tokens_in(turn.text)) + hidden
        usage = {
            "input_tokens": PROMPT_TOKENS,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": written,
            "output_tokens_details": {"reasoning_tokens": hidden},
            "total_tokens": PROMPT_TOKENS + written,
        }
        ended = response | {"status": "completed", "output": output, "usage": usage}
        if turn.ending:
            ended |= {"status": "incomplete", "incomplete_details": {"reason": turn.ending}}
        yield {"type": f"response.{ended['status']}", "response": ended}

    def items(self, body, turn, number):
        done = {"status": "completed"}
        if self.reasons:
            summary = [{"type": "summary_text", "text": turn.thought}] if turn.thought else []
            thought = {"type": "reasoning", "id": f"rs_{number}", "summary": summary}
            yield thought | {"encrypted_content": f"sealed{number}"}
        if turn.search:
            self.searches += 1
            action = {"type": "search", "query": turn.search}
            yield {"type": "web_search_call", "id": f"ws_{number}", "action": action, **done}
        if turn.text or turn.refusal:
            annotations = [{"type": "url_citation", **cite(turn)}] if turn.source else []
            part = {"type": "output_text", "text": turn.text, "annotations": annotations}
            if turn.refusal:
                part = {"type": "refusal", "refusal": turn.refusal}
            message = {"type": "message", "id": f"msg_{number}", "role": "assistant", **done}
            yield message | {"content": [part], "phase": "final_answer"}
        custom = [tool["name"] for tool in body.get("tools", ()) if tool["type"] == "custom"]
        for index, (name, text) in enumerate(turn.calls):
            call = {"id": f"fc_{number}{index}", "call_id": f"call_{number}{index}", "name": name}
            if name in custom:
                yield {"type": "custom_tool_call", **call, "input": text, **done}
            else:
                yield {"type": "function_call", **call, "arguments": text, **done}


class ReasoningOpenAi(OpenAi):
    """A current model of OpenAI's, which takes few settings, and tools only in a response."""

    reasons = True

    def check(self, body):
        super().check(body)
        if "max_tokens" in body:
            message = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
            raise RefusedError(message, param="max_tokens", code="unsupported_parameter")
        if body.get("temperature", 1) != 1:
            raise RefusedError("Only the default temperature is supported.", param="temperature")
        if body.get("logprobs"):
            raise RefusedError("You are not allowed to request logprobs from this model.", 403)
        if body.get("max_completion_tokens", HIDDEN_TOKENS) < HIDDEN_TOKENS:
            raise RefusedError("Could not finish the message, as the output limit was reached.")
        if body.get("tools") and body.get("reasoning_effort") != "none":
            raise RefusedError("Function tools need /v1/responses, or the effort 'none'.")

    def usage(self, written):
        details = {"completion_tokens_details": {"reasoning_tokens": HIDDEN_TOKENS}}
        return super().usage(written + HIDDEN_TOKENS) | details


class Azure(OpenAi):
    """Its newer address. It reports what its own filters have found, first in a chunk apart."""

    base = "/openai/v1"
    _SAFE = {"violence": {"filtered": False, "severity": "safe"}}

    def chunks(self, body, turn, limit):
        about_prompt = [{"prompt_index": 0, "content_filter_results": self._SAFE}]
        yield {"id": "", "object": "", "choices": [], "prompt_filter_results": about_prompt}
        for chunk in super().chunks(body, turn, limit):
            for choice in chunk["choices"]:
                choice["content_filter_results"] = self._SAFE if choice["delta"] else {}
            yield chunk


class AzureDeployment(Azure):
    """Its older address, which has the chat route alone and lists no models."""

    base = f"/openai/deployments/{MODEL}"
    query = "?api-version=2024-10-21"
    credentials = {"headers": {"api-key": KEY}}

    def check_key(self, request):
        if request.headers.get("api-key") != KEY:
            raise RefusedError("Access denied due to invalid subscription key.", 401)
        if "api-version" not in request.query:
            raise RefusedError("Resource not found", 404)

    def listed(self, path):
        raise RefusedError("Resource not found", 404)

    async def route(self, request, body):
        return await Service.route(self, request, body)


def _events_of_item(item, index):
    place = {"output_index": index, "item_id": item["id"]}
    empty = {"content": [], "summary": [], "arguments": "", "input": ""}
    begun = {name: empty.get(name, value) for name, value in item.items()}
    yield {"type": "response.output_item.added", "output_index": index, "item": begun}
    for part in item.get("content", ()):
        place["content_index"] = 0
        name = "refusal" if "refusal" in part else "text"
        yield {"type": "response.content_part.added", **place, "part": part | {name: ""}}
        for token in tokens_in(part[name]):
            yield {
                "type": f"response.{part['type']}.delta",
                **place,
                "delta": token,
                "logprobs": [],
            }
        yield {"type": "response.content_part.done", **place, "part": part}
    for part in item.get("summary", ()):
        about = {"summary_index": 0, "delta": part["text"]}
        yield {"type": "response.reasoning_summary_text.delta", **place, **about}
    for token in tokens_in(item.get("arguments", "")):
        yield {"type": "response.function_call_arguments.delta", **place, "delta": token}

    yield {"type": "response.output_item.done", "output_index": index, "item": item}
