"""Any server with OpenAI's routes. The other kinds change only what they do differently."""

from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from typing import Any

from logitsmith.backends.backend import Description
from logitsmith.backends.remote.upstream.chunks import ChunkReader, tokens_of
from logitsmith.backends.remote.upstream.connection import Connection, Json, unreadable
from logitsmith.backends.remote.upstream.exchange import Ask, Batch, Line, Manners, Said, Top
from logitsmith.errors import Notice, UpstreamError


class Upstream:
    """Spells requests for one server, and reads its replies. It keeps nothing between them."""

    name = "an OpenAI-compatible server"
    export_target = "openai"  # the kind of `logit_bias` that it takes
    must_finish = False  # whether each of its streams must be read to the end
    # Then it is cheaper to fetch alternatives at a match than to get them with every token.
    keeps_prompts = False
    alternatives_cost = 0.04  # of a token's time, when they come with every token
    takes_hang_up = False  # whether a stream is best ended by `Line.hang_up`
    lacks_in_chats: tuple[str, ...] = ()  # the samplers that only its completions take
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

    async def write(self, ask: Ask, manners: Manners) -> AsyncGenerator[Batch]:
        """Yields the reply. The first batch is empty, and says that the request was accepted."""
        url, body = self._request(ask, manners)
        body |= {"stream": True, **(self.usage_fields if manners.tells_usage else {})}
        reader = ChunkReader(ask.line or Line())
        async with aclosing(self._chunks(url, body, ask.line)) as reads:
            async for chunks in reads:
                yield reader.read(chunks)
        yield [reader.ending()]

    async def peek(self, ask: Ask, manners: Manners) -> Top | None:
        """Returns the alternatives for the next token, by a request that is not streamed."""
        ask = ask._replace(fields={**ask.fields, **self.peek_fields}, max_tokens=1)
        url, body = self._request(ask, manners)
        response = await self._whole(url, body | {"stream": False})
        try:
            tokens = tokens_of(response["choices"][0])
            top = tokens[0].get("top_logprobs") if tokens else None
        except (AttributeError, LookupError, TypeError):
            raise unreadable() from None
        return top if top and isinstance(top, list | dict) else None

    async def render(self, ask: Ask) -> str:
        """Returns a chat's prompt, as a text that a completion can go on from."""
        message = "The upstream does not show its prompts. Send the messages to a chat route."
        raise UpstreamError(message, code="unsupported", status=400)

    async def room_after(self, ask: Ask) -> int | None:
        """Returns the limit with which a completion of `ask.prompt` can fill the context.

        None means that the request goes without a limit.
        """
        return None

    async def describe(self) -> Description:
        return Description()

    def _request(self, ask: Ask, manners: Manners) -> tuple[str, Json]:
        body = {**ask.fields, "model": ask.model}
        if ask.messages is None:
            prompt = ask.prompt + ask.said.answer if isinstance(ask.prompt, str) else ask.prompt
            route, limit, body["prompt"] = "completions", "max_tokens", prompt
            logprobs: Json = {"logprobs": ask.alternatives}
        else:
            route, limit, body["messages"] = "chat/completions", manners.limit, ask.messages
            logprobs = {"logprobs": True, "top_logprobs": ask.alternatives}
            if continuation := self._continuation(ask, manners):
                # The client set these for a new message, and they would undo the continuation.
                body.pop("add_generation_prompt", None)
                body.pop("continue_final_message", None)
                body |= continuation
        if ask.max_tokens is not None:
            body[limit] = ask.max_tokens
        return f"{self.connection.api}/{route}", body | (
            {} if ask.alternatives is None else logprobs
        )

    def _continuation(self, ask: Ask, manners: Manners) -> Json:
        if not ask.said.open_text or manners.continuation is None:
            return {}
        fields = dict(manners.continuation)
        message = assistant_message(ask.said) | fields.pop("message", {})
        return {"messages": [*(ask.messages or ()), message], **fields}

    def _chunks(self, url: str, body: Json, line: Line | None) -> AsyncGenerator[list[Json]]:
        return self.connection.events(url, body, line)

    async def _whole(self, url: str, body: Json) -> Json:
        return await self.connection.json(url, body)


def assistant_message(said: Said) -> Json:
    thought = {"reasoning_content": said.reasoning} if said.reasoning else {}
    return {"role": "assistant", "content": said.answer, **thought}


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
