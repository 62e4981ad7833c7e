"""Any server with OpenAI's routes. The other kinds change only what they do differently."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from typing import Any

from logitsmith.backends.backend import Description
from logitsmith.backends.remote.upstream.chunks import ChunkReader, tokens_of
from logitsmith.backends.remote.upstream.connection import Connection, Json
from logitsmith.backends.remote.upstream.exchange import (
    Batch,
    PartialReply,
    RequestStyle,
    StreamHandle,
    TopLogprobs,
    UpstreamRequest,
)
from logitsmith.backends.remote.upstream.failures import unreadable
from logitsmith.backends.remote.upstream.native import NATIVE_ROUTES, headers_for
from logitsmith.errors import Notice, UpstreamError

# The ways to ask for a last message to be continued. Some servers need none.
BY_FLAG: Json = {"continue_final_message": True, "add_generation_prompt": False}
AS_PREFIX: Json = {"message": {"prefix": True}}


class Upstream:
    """Spells requests for one server, and reads its replies. It keeps nothing between them."""

    name = "an OpenAI-compatible server"
    export_target = "openai"  # the kind of `logit_bias` that it takes
    must_finish = False  # whether each of its streams must be read to the end
    is_local = False  # whether it is a kind that people run themselves, and that bills nothing
    continuations: Sequence[Json] = ({}, BY_FLAG, AS_PREFIX)  # those that are worth a trial
    continues_beside_tools = True
    takes_user_after_tool = True  # whether a user's turn may follow a tool's result
    least_tokens = 1  # the lowest limit that it accepts
    has_few_trials = False  # whether it is spared those of completions and of thoughts
    # Then it is cheaper to fetch alternatives at a match than to get them with every token.
    keeps_prompts = False
    alternatives_cost = 0.04  # of a token's time, when they come with every token
    takes_hang_up = False  # whether a stream is best ended by `StreamHandle.hang_up`
    # For a stream. Its `usage` comes last, so some servers are asked for an earlier count too.
    usage_fields: Mapping[str, Any] = {"stream_options": {"include_usage": True}}
    # For a request that only wants the alternatives at one position.
    peek_fields: Mapping[str, Any] = {}
    # For a completion of a rendered chat.
    rendered_fields: Mapping[str, Any] = {}

    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    def fields(self, samplers: Json, given: Json) -> tuple[Json, list[Notice]]:
        """Returns the fields to pass on, and warnings about those that will have no effect.

        Args:
            samplers: The settings that the request has, under our names.
            given: Those and the fields that we do not know, as the client spelt them.
        """
        return given, []

    def lacking_in_chat(self, fields: Mapping[str, Any]) -> list[str]:
        """Returns those of a chat's samplers that only its completions take."""
        return []

    async def write(self, request: UpstreamRequest, style: RequestStyle) -> AsyncGenerator[Batch]:
        """Yields the reply. The first batch is empty, and says that the request was accepted."""
        url, body = self._url_and_body(request, style)
        body["stream"] = style.streams
        handle = request.handle or StreamHandle()
        if path := request.native_path:
            reader = NATIVE_ROUTES[path].reader(handle)
            headers = headers_for(path, self.connection.key, request.native_headers, style)
            stream = self.connection.events(url, body, request.handle, headers)
        else:
            reader = ChunkReader(handle)
            if style.tells_usage and style.streams:
                body |= self.usage_fields
            stream = self._chunks(url, body, request.handle)
        async with aclosing(stream) as reads:
            async for chunks in reads:
                yield reader.read(chunks)
        yield [reader.ending()]

    async def peek(self, request: UpstreamRequest, style: RequestStyle) -> TopLogprobs | None:
        """Returns the alternatives for the next token, by a request that is not streamed."""
        fields = {**request.fields, **self.peek_fields}
        request = request._replace(fields=fields, max_tokens=self.least_tokens)
        url, body = self._url_and_body(request, style)
        response = await self._whole(url, body | {"stream": False})
        try:
            tokens = tokens_of(response["choices"][0])
            top = tokens[0].get("top_logprobs") if tokens else None
        except (AttributeError, LookupError, TypeError):
            raise unreadable() from None
        return top if top and isinstance(top, list | dict) else None

    async def render(self, request: UpstreamRequest) -> str:
        """Returns a chat's prompt, as a text that a completion can go on from."""
        message = "The upstream does not show its prompts. Send the messages to a chat route."
        raise UpstreamError(message, code="unsupported", status=400)

    async def crams_thought(self, request: UpstreamRequest, style: RequestStyle) -> bool:
        """Whether its chat route would put `request.written` between bare markers of a thought."""
        return False

    async def room_after(self, request: UpstreamRequest) -> int | None:
        """Returns the limit with which a completion of `request.prompt` can fill the context.

        None means that the request goes without a limit.
        """
        return None

    async def count(self, request: UpstreamRequest) -> int | None:
        """Returns the tokens in a chat's prompt, if it can count them without answering."""
        return None

    async def context_of(self, model: str) -> int | None:
        """Returns the size of a loaded model's context, if the list of models does not have it."""
        return None

    async def describe(self) -> Description:
        return Description()

    def _url_and_body(self, request: UpstreamRequest, style: RequestStyle) -> tuple[str, Json]:
        """Returns a request's URL and its body."""
        if path := request.native_path:
            return self.connection.url_of(path), NATIVE_ROUTES[path].body_for(request, style)
        if request.messages is None:
            return f"{self.connection.api}/completions", self._completion_body(request)
        return f"{self.connection.api}/chat/completions", self._chat_body(request, style)

    def _completion_body(self, request: UpstreamRequest) -> Json:
        prompt = (
            request.prompt + request.written.answer
            if isinstance(request.prompt, str)
            else request.prompt
        )
        body = {**request.fields, "model": request.model, "prompt": prompt}
        if request.max_tokens is not None:
            body["max_tokens"] = request.max_tokens
        if request.alternatives is not None:
            body["logprobs"] = request.alternatives
        return body

    def _chat_body(self, request: UpstreamRequest, style: RequestStyle) -> Json:
        messages = [_as_taken(message, style) for message in request.messages or ()]
        request = request._replace(messages=messages)
        body = {**request.fields, "model": request.model, "messages": request.messages}
        if continuation := self._continuation(request, style):
            # The client set these for a new message, and they would undo the continuation.
            body.pop("add_generation_prompt", None)
            body.pop("continue_final_message", None)
            body |= continuation
        if request.max_tokens is not None:
            body[style.limit] = request.max_tokens
        if request.alternatives is not None:
            body["logprobs"] = True
            body["top_logprobs"] = request.alternatives
        return body

    def _continuation(self, request: UpstreamRequest, style: RequestStyle) -> Json:
        if not request.written.open_text or style.continuation is None:
            return {}
        fields = dict(style.continuation)
        message = assistant_message(request.written) | fields.pop("message", {})
        return {"messages": [*(request.messages or ()), message], **fields}

    def _chunks(
        self, url: str, body: Json, handle: StreamHandle | None
    ) -> AsyncGenerator[list[Json]]:
        return self.connection.events(url, body, handle)

    async def _whole(self, url: str, body: Json) -> Json:
        return await self.connection.json(url, body)


def assistant_message(written: PartialReply) -> Json:
    thought = {"reasoning_content": written.reasoning} if written.reasoning else {}
    return {"role": "assistant", "content": written.answer, **thought}


def _as_taken(message: Mapping[str, Any], style: RequestStyle) -> Json:
    """Returns a message without what our own reply gave the client, and a strict server refuses."""
    taken = dict(message)
    if taken.get("refusal", "") is None:
        del taken["refusal"]
    if not style.takes_thoughts:
        taken.pop("reasoning_content", None)
    return taken


def text_in(response: Json, *path: str) -> str:
    """Returns the text at a path of keys."""
    found = _value_in(response, path)
    if not isinstance(found, str):
        raise unreadable()
    return found


def number_in(response: Json, *path: str) -> int:
    """Returns the whole number at a path of keys."""
    found = _value_in(response, path)
    if not isinstance(found, int):
        raise unreadable()
    return found


def _value_in(response: Json, path: tuple[str, ...]) -> object:
    found: object = response
    for key in path:
        found = found.get(key) if isinstance(found, dict) else None
    return found
