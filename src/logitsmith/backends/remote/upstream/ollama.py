"""Ollama. Its own route continues a raw text; its /v1/completions would apply the template."""

from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from typing import Any

from logitsmith.backends.backend import FOR_OLLAMA
from logitsmith.backends.remote.upstream.connection import Json
from logitsmith.backends.remote.upstream.exchange import RequestStyle, StreamHandle, UpstreamRequest
from logitsmith.backends.remote.upstream.ollama_routes import (
    SAMPLERS,
    as_chunk,
    chat_body,
    generate_body,
)
from logitsmith.backends.remote.upstream.openai import Upstream, text_in
from logitsmith.errors import Notice, RequestError, listed
from logitsmith.sampling.samplers import Settings

_LACKING_IN_CHATS = ("top_k", "min_p", "typical_p", "repeat_penalty", "repeat_last_n")
_LACKING = ("grammar", "ignore_eos", "min_tokens")


class Ollama(Upstream):
    """`Upstream` describes its methods."""

    name = "Ollama"
    is_local = True
    keeps_prompts = True
    alternatives_cost = 0.8
    must_finish = True  # 0.24 stops answering after a few dozen streams that were closed early
    # It gives no logprobs for the end token, so it should draw any other.
    peek_fields = {"temperature": 100, "top_k": 20, "top_p": 1, "min_p": 0}  # noqa: RUF012

    def fields(self, samplers: Json, given: Json) -> tuple[Json, list[Notice]]:
        if lacking := next((name for name in _LACKING if given.get(name)), None):
            message = f"Ollama has no {lacking}. Leave it out."
            raise RequestError(message, param=lacking, code="unsupported")
        is_set = (k for k, v in samplers.items() if v != Settings.model_fields[k].default)
        unused = [name for name in is_set if name not in SAMPLERS]
        message = f"Ollama has no {listed(unused)}, so that has no effect."
        return samplers | given, [Notice("sampler_unused", name, message) for name in unused[:1]]

    def lacking_in_chat(self, fields: Mapping[str, Any]) -> list[str]:
        return (
            [] if FOR_OLLAMA in fields else [name for name in _LACKING_IN_CHATS if name in fields]
        )

    async def render(self, request: UpstreamRequest) -> str:
        """A version that does not know the flag writes a reply, which should be short."""
        request = request._replace(max_tokens=1, alternatives=None)
        messages = list(map(_with_thought_renamed, request.messages or ()))
        # Its OpenAI route ignores the options, and would load the model with another context.
        if FOR_OLLAMA in request.fields or isinstance(request.fields.get("options"), dict):
            url = f"{self.connection.root}/api/chat"
            body = chat_body(request, messages)
        else:
            url = f"{self.connection.api}/chat/completions"
            body = {**request.fields, "model": request.model, "messages": messages, "max_tokens": 1}
        body |= {"stream": False, "_debug_render_only": True}
        return text_in(await self.connection.json(url, body), "_debug_info", "rendered_template")

    async def context_of(self, model: str) -> int | None:
        loaded = await self.connection.json(f"{self.connection.root}/api/ps")
        for entry in loaded.get("models") or ():
            match entry:
                case {"name": str(name), "context_length": int(context)}:
                    if name in (model, f"{model}:latest"):
                        return context
        return None

    def _chat_body(self, request: UpstreamRequest, style: RequestStyle) -> Json:
        body = super()._chat_body(request, style)
        return body | {"messages": list(map(_with_thought_renamed, body["messages"]))}

    def _url_and_body(self, request: UpstreamRequest, style: RequestStyle) -> tuple[str, Json]:
        if request.messages is None:
            return f"{self.connection.root}/api/generate", generate_body(request)
        url, body = super()._url_and_body(request, style)
        if request.native_path or FOR_OLLAMA not in request.fields:
            return url, body
        return f"{self.connection.root}/api/chat", chat_body(request, body["messages"])

    async def _chunks(
        self, url: str, body: Json, handle: StreamHandle | None
    ) -> AsyncGenerator[list[Json]]:
        async with aclosing(super()._chunks(url, body, handle)) as reads:
            async for lines in reads:
                yield [*map(as_chunk, lines)]

    async def _whole(self, url: str, body: Json) -> Json:
        return as_chunk(await super()._whole(url, body))


def _with_thought_renamed(message: Mapping[str, Any]) -> Json:
    """It reads an earlier turn's thought only as `reasoning`."""
    renamed = dict(message)
    if thought := renamed.pop("reasoning_content", None):
        renamed.setdefault("reasoning", thought)
    return renamed
