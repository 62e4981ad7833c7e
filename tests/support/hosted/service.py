"""What the hosted services have in common: a key, a chat route, and a scripted model."""

import asyncio
import json
import re
import threading
from contextlib import suppress
from typing import NamedTuple

from aiohttp import web

KEY = "sk-made-up-0123456789abcdef"
MODEL = "chosen"
PROMPT_TOKENS = 50
_TOKEN = re.compile(r" ?\w+|\s|.", re.DOTALL)
_FOX = "The quick brown fox jumps over the lazy dog."


class Turn(NamedTuple):
    """A whole reply of the model's.

    Attributes:
        calls: Each as its name and its arguments.
        source: The title of a page that its last word cites.
        search: What it has a hosted tool look for first.
        ending: The finish reason, if that is an odd one.
        begins_again: Whether it says its whole text, though it was asked to go on.
    """

    text: str = ""
    thought: str = ""
    calls: tuple = ()
    refusal: str = ""
    source: str = ""
    search: str = ""
    ending: str = ""
    begins_again: bool = False


class RefusedError(Exception):
    """A request that the service answers with an error."""

    def __init__(self, message, status=400, *, param=None, code=None, headers=None):
        super().__init__(message)
        self.status = status
        self.param = param
        self.code = code
        self.headers = headers or {}


class Service:
    """A hosted API with OpenAI's chat route. A subclass says how its own differs.

    Attributes:
        turns: For one request after another. The last one is for all that follow.
        bodies: Of the requests that it has answered, other than the proxy's trials.
        refusals: Of such requests.
        trials: The bodies of those, refused or not.
        troubles: What the next requests get instead of an answer, trials too. None is an answer.
        pause: Set it to a number of tokens, after which each reply waits until `resume` is set.
        pace: The seconds for each token.
        written: The tokens of text in its latest stream so far.
    """

    base = "/v1"
    query = ""
    listing = {}  # what its list of models says of one
    credentials = {"key": KEY}
    fields = frozenset()
    message_keys = {}  # by role
    call_keys = frozenset(("id", "type", "function"))
    warmest = 2
    tells_usage_unasked = False

    def __init__(self, *turns):
        self.turns = [Turn(turn) if isinstance(turn, str) else turn for turn in turns]
        self.bodies = []
        self.refusals = []
        self.trials = []
        self.troubles = []
        self.pause = None
        self.resume = threading.Event()
        self.pace = 0
        self.written = 0
        self.url = ""

    async def answer(self, request):
        body = await request.json() if request.method == "POST" else None
        is_trial = "quick brown fox" in json.dumps(body)
        if is_trial:
            self.trials.append(body)
        try:
            self.check_key(request)
            if body is None:
                return self.listed(request.path)
            if self.troubles and (trouble := self.troubles.pop(0)):
                raise trouble
            return await self.route(request, body)
        except RefusedError as refused:
            if body and not is_trial:
                self.refusals.append(refused)
            error = self.error_body(refused)
            return web.json_response(error, status=refused.status, headers=refused.headers)

    def check_key(self, request):
        if request.headers.get("Authorization") != f"Bearer {KEY}":
            raise RefusedError("Incorrect API key provided.", 401, code="invalid_api_key")

    def listed(self, path):
        if path != f"{self.base}/models":
            raise RefusedError("There is no such route.", 404)
        return web.json_response({"object": "list", "data": [{"id": MODEL, **self.listing}]})

    def error_body(self, refused):
        about = {"type": "invalid_request_error", "param": refused.param, "code": refused.code}
        return {"error": {"message": str(refused), **about}}

    async def route(self, request, body):
        if request.path != f"{self.base}/chat/completions":
            raise RefusedError("There is no such route.", 404)
        return await self.chat(request, body)

    async def chat(self, request, body):
        self.check(body)
        turn = self.next_turn(body, body["messages"], self.prefill(request, body))
        limit = body.get("max_tokens") or body.get("max_completion_tokens")
        chunks = self.chunks(body, turn, limit)
        if not body.get("stream"):
            return web.json_response(_as_one(list(chunks)))
        return await self.stream(request, chunks, last=b"data: [DONE]\n\n")

    def check(self, body):
        """Raises for a chat request that the service would refuse."""
        self.check_keys(body, self.fields, "")
        if body["model"] != MODEL:
            raise RefusedError("The model does not exist.", 404, code="model_not_found")
        if not 0 <= body.get("temperature", 1) <= self.warmest:
            raise RefusedError(f"temperature must be at most {self.warmest}", param="temperature")
        if body.get("stream_options") and not body.get("stream"):
            raise RefusedError("stream_options is only allowed in a stream.")
        waiting = []
        for number, message in enumerate(body["messages"]):
            path = f"messages[{number}]."
            self.check_keys(message, self.message_keys[message["role"]], path)
            if message["role"] == "tool" and message["tool_call_id"] in waiting:
                waiting.remove(message["tool_call_id"])
            elif waiting or message["role"] == "tool":
                raise RefusedError("Each call must be followed by its result.", param="messages")
            for call in message.get("tool_calls") or ():
                self.check_keys(call, self.call_keys, f"{path}tool_calls[0].")
                if call.get("type") != "function":
                    raise RefusedError("Missing required parameter: 'type'.")
                waiting.append(call["id"])
        for tool in body.get("tools", ()):
            if tool["type"] != "function":
                raise RefusedError(f"Invalid value: '{tool['type']}'.", param="tools")
            self.check_keys(tool["function"], {"name", "description", "parameters", "strict"}, "")

    def check_keys(self, given, known, path):
        for name in sorted(given.keys() - known):
            raise self.unknown(path + name)

    def unknown(self, name):
        return RefusedError(f"Unknown parameter: '{name}'.", param=name, code="unknown_parameter")

    def prefill(self, request, body):
        """Returns the text that a request has it continue."""
        return ""

    def next_turn(self, body, messages, prefill=""):
        """Returns what the model adds to a conversation, and notes the request."""
        if "quick brown fox" in json.dumps(body):
            turn = Turn(_FOX)
        else:
            turn = self.turns[min(len(self.bodies), len(self.turns) - 1)]
            self.bodies.append(body)
        if prefill:
            rest = turn.text.removeprefix(prefill) if turn.text.startswith(prefill) else ""
            return turn._replace(text=rest, thought="")
        if "was cut off" in json.dumps(messages[-1]) and not turn.begins_again:
            return turn._replace(text=turn.text.removeprefix(messages[-2]["content"]).lstrip())
        return turn

    def chunks(self, body, turn, limit):
        deltas = [
            *self.thought_deltas(turn),
            *({"content": token} for token in tokens_in(turn.text)),
            *({"refusal": token} for token in tokens_in(turn.refusal)),
            *self.call_deltas(turn),
        ]
        reason = turn.ending or ("tool_calls" if turn.calls else "stop")
        if limit and len(deltas) > limit:
            deltas = deltas[:limit]
            reason = "length"
        yield self.chunk({"role": "assistant", "content": ""})
        yield from map(self.chunk, deltas)
        if turn.source:
            yield self.chunk(
                {"annotations": [{"type": "url_citation", "url_citation": cite(turn)}]}
            )
        yield self.chunk({}, reason)
        if self.tells_usage_unasked or body.get("stream_options") or not body.get("stream"):
            yield self.chunk({}) | {"choices": [], "usage": self.usage(len(deltas))}

    def thought_deltas(self, turn):
        """Most services keep a thought to themselves."""
        return []

    def call_deltas(self, turn):
        for index, (name, arguments) in enumerate(turn.calls):
            head = {"index": index, "id": f"call_{index}", "type": "function"}
            yield {"tool_calls": [head | {"function": {"name": name, "arguments": ""}}]}
            for token in tokens_in(arguments):
                yield {"tool_calls": [{"index": index, "function": {"arguments": token}}]}

    def chunk(self, delta, reason=None):
        head = {"id": "chat-1", "object": "chat.completion.chunk", "created": 1, "model": MODEL}
        return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}

    def usage(self, written):
        counts = {"prompt_tokens": PROMPT_TOKENS, "completion_tokens": written}
        return counts | {"total_tokens": PROMPT_TOKENS + written}

    async def stream(self, request, events, last=b""):
        headers = {"Content-Type": "text/event-stream", "x-request-id": f"req_{len(self.bodies)}"}
        response = web.StreamResponse(headers=headers)
        await response.prepare(request)
        tokens = 0
        with suppress(ConnectionError):
            for event in events:
                if self.bodies and _has_text(event):
                    while tokens == self.pause and not self.resume.is_set():
                        await asyncio.sleep(0.005)
                    await asyncio.sleep(self.pace)
                    tokens += 1
                    self.written = tokens
                await response.write(self.framed(event))
            await response.write_eof(last)
        return response

    def framed(self, event):
        name = f"event: {event['type']}\n" if "type" in event else ""
        return f"{name}data: {json.dumps(event)}\n\n".encode()


def tokens_in(text):
    return _TOKEN.findall(text)


def cite(turn):
    """Returns the details of an annotation on a turn's last word."""
    places = {"start_index": turn.text.rindex(" ") + 1, "end_index": len(turn.text)}
    return {"url": "https://example.org/page", "title": turn.source, **places}


def _has_text(event):
    deltas = [choice["delta"] for choice in event.get("choices", ())]
    is_text = event.get("type") in ("response.output_text.delta", "content_block_delta")
    return is_text or any(delta.get("content") for delta in deltas)


def _as_one(chunks):
    """Returns a whole response. It has the text alone, which is all that a test asks for so."""
    choices = [choice for chunk in chunks for choice in chunk["choices"]]
    text = "".join(choice["delta"].get("content") or "" for choice in choices)
    message = {"role": "assistant", "content": text}
    choice = {"index": 0, "message": message, "finish_reason": choices[-1]["finish_reason"]}
    return chunks[-1] | {"object": "chat.completion", "choices": [choice]}
