"""vLLM, which continues an answer on request. A thought is continued as a raw completion."""

from logitsmith.backends.remote.upstream.connection import Json
from logitsmith.backends.remote.upstream.exchange import RequestStyle, UpstreamRequest
from logitsmith.backends.remote.upstream.openai import BY_FLAG, Upstream, number_in, text_in
from logitsmith.errors import Notice


class Vllm(Upstream):
    """`Upstream` describes its methods."""

    name = "vLLM"
    is_local = True
    continuations = (BY_FLAG,)
    keeps_prompts = True
    export_target = "vllm"
    usage_fields = {"stream_options": {"include_usage": True, "continuous_usage_stats": True}}  # noqa: RUF012
    # The rendered prompt has its start token already.
    rendered_fields = {"add_special_tokens": False, "skip_special_tokens": False}  # noqa: RUF012

    def fields(self, samplers: Json, given: Json) -> tuple[Json, list[Notice]]:
        named = dict(samplers)
        if "repeat_penalty" in named:
            named["repetition_penalty"] = named.pop("repeat_penalty")
        fields = named | given
        if grammar := fields.pop("grammar", None):
            fields["structured_outputs"] = {"grammar": grammar}
        return fields, []

    async def render(self, request: UpstreamRequest) -> str:
        root = self.connection.root
        variables = dict(request.fields.get("chat_template_kwargs", {}))
        if effort := request.fields.get("reasoning_effort"):  # this route has no such field
            variables.setdefault("reasoning_effort", effort)
            variables.setdefault("enable_thinking", effort != "none")
        body = {
            "model": request.model,
            "messages": request.messages,
            "chat_template_kwargs": variables,
        }
        body |= {
            k: request.fields[k] for k in ("tools", "add_generation_prompt") if k in request.fields
        }
        tokens = (await self.connection.json(f"{root}/tokenize", body)).get("tokens")
        body = {"model": request.model, "tokens": tokens}
        return text_in(await self.connection.json(f"{root}/detokenize", body), "prompt")

    async def room_after(self, request: UpstreamRequest) -> int | None:
        """Without a limit vLLM writes 16 tokens, and older versions refuse one that is too high."""
        is_text = isinstance(request.prompt, str)
        body = {
            "model": request.model,
            "prompt": request.prompt if is_text else "",
            "add_special_tokens": request.fields.get("add_special_tokens", True),
        }
        counted = await self.connection.json(f"{self.connection.root}/tokenize", body)
        used = number_in(counted, "count") if is_text else len(request.prompt)
        return number_in(counted, "max_model_len") - used

    def _chat_body(self, request: UpstreamRequest, style: RequestStyle) -> Json:
        body = super()._chat_body(request, style)
        if "reasoning_budget_tokens" in body:
            body["thinking_token_budget"] = body.pop("reasoning_budget_tokens")
        return body
