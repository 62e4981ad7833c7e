"""Ollama. Its own route continues a raw text; its /v1/completions would apply the template."""

from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from typing import Any

from logitsmith.backends.remote.upstream.connection import Json
from logitsmith.backends.remote.upstream.exchange import RequestStyle, StreamHandle, UpstreamRequest
from logitsmith.backends.remote.upstream.openai import Upstream, text_in
from logitsmith.errors import Notice, RequestError, listed
from logitsmith.grammar.grammar import schema_of
from logitsmith.sampling.samplers import Settings

_OPTIONS = {"temperature", "top_k", "top_p", "min_p", "typical_p", "repeat_penalty"}
_OPTIONS |= {"repeat_last_n", "frequency_penalty", "presence_penalty", "seed"}
_DEFAULTS = {"temperature": 1, "top_p": 1}  # as on its OpenAI routes
_LACKING = ("grammar", "ignore_eos", "min_tokens")


class Ollama(Upstream):
    """`Upstream` describes its methods."""

    name = "Ollama"
    is_local = True
    keeps_prompts = True
    alternatives_cost = 0.8
    lacks_in_chats = ("top_k", "min_p", "typical_p", "repeat_penalty", "repeat_last_n")
    must_finish = True  # 0.24 stops answering after a few dozen streams that were closed early
    # It gives no logprobs for the end token, so it should draw any other.
    peek_fields = {"temperature": 100, "top_k": 20, "top_p": 1, "min_p": 0}  # noqa: RUF012

    def fields(self, samplers: Json, given: Json) -> tuple[Json, list[Notice]]:
        if lacking := next((name for name in _LACKING if given.get(name)), None):
            message = f"Ollama has no {lacking}. Leave it out."
            raise RequestError(message, param=lacking, code="unsupported")
        is_set = (k for k, v in samplers.items() if v != Settings.model_fields[k].default)
        unused = [name for name in is_set if name not in _OPTIONS]
        message = f"Ollama has no {listed(unused)}, so that has no effect."
        return samplers | given, [Notice("sampler_unused", name, message) for name in unused[:1]]

    async def render(self, request: UpstreamRequest) -> str:
        """A version that does not know the flag writes a reply, which should be short."""
        messages = list(map(_with_thought_renamed, request.messages or ()))
        body = {"model": request.model, "stream": False, "_debug_render_only": True}
        options = request.fields.get("options")
        if isinstance(options, dict) and not request.fields.get("tools"):
            # Its OpenAI route ignores these, and would load the model with another context.
            url = f"{self.connection.root}/api/chat"
            body["messages"] = list(map(_in_own_format, messages))
            body["options"] = options | {"num_predict": 1}
            if effort := request.fields.get("reasoning_effort"):
                body["think"] = effort != "none" and effort
        else:
            url = f"{self.connection.api}/chat/completions"
            body = {**request.fields, **body, "messages": messages, "max_tokens": 1}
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
        if request.messages is not None:
            return super()._url_and_body(request, style)
        if not (
            isinstance(request.prompt, str) and request.prompt
        ):  # with none, it only loads the model
            message = "prompt: Ollama takes only a text that is not empty. Give one."
            raise RequestError(message, param="prompt")
        body = dict(request.fields)
        own = body.pop("options", None)
        if (schema := schema_of(body.pop("response_format", {}))) is not None:
            body["format"] = schema
        options = _DEFAULTS | {name: body.pop(name) for name in _OPTIONS if name in body}
        options |= own if isinstance(own, dict) else {}
        options["num_predict"] = -1 if request.max_tokens is None else request.max_tokens
        body |= {
            "model": request.model,
            "prompt": request.prompt + request.written.answer,
            "options": options,
        }
        body |= {"raw": True, "think": False}  # or it would take the thought out of the text
        # It would cut the front off a long text, and the system prompt with it, at each request.
        body |= {"truncate": False, "shift": False}
        if request.alternatives is not None:
            body |= {"logprobs": True, "top_logprobs": request.alternatives}
        return f"{self.connection.root}/api/generate", body

    async def _chunks(
        self, url: str, body: Json, handle: StreamHandle | None
    ) -> AsyncGenerator[list[Json]]:
        async with aclosing(super()._chunks(url, body, handle)) as reads:
            async for lines in reads:
                yield [*map(_as_chunk, lines)]

    async def _whole(self, url: str, body: Json) -> Json:
        return _as_chunk(await super()._whole(url, body))


def _with_thought_renamed(message: Mapping[str, Any]) -> Json:
    """It reads an earlier turn's thought only as `reasoning`."""
    renamed = dict(message)
    if thought := renamed.pop("reasoning_content", None):
        renamed.setdefault("reasoning", thought)
    return renamed


def _in_own_format(message: Json) -> Json:
    """Returns a message that is all text as /api/chat takes it."""
    content = message.get("content") or ""
    if isinstance(content, list):
        content = "\n".join(str(part.get("text", "")) for part in content)
    return {"role": message["role"], "content": content, "thinking": message.get("reasoning") or ""}


def _as_chunk(line: Json) -> Json:
    """Returns a line of /api/generate in OpenAI's shape, and any other as it is."""
    if "done" not in line:
        return line
    choice = {"text": line.get("response"), "logprobs": {"content": line.get("logprobs")}}
    if not line["done"]:
        return {"choices": [choice]}
    choice["finish_reason"] = line.get("done_reason") or "stop"
    usage = {
        "prompt_tokens": line.get("prompt_eval_count"),
        "completion_tokens": line.get("eval_count"),
    }
    return {"choices": [choice], "usage": usage}
