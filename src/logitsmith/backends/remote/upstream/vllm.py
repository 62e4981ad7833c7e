"""vLLM, which continues an answer on request. A thought is continued as a raw completion."""

from logitsmith.backends.remote.upstream.connection import Json
from logitsmith.backends.remote.upstream.exchange import Ask
from logitsmith.backends.remote.upstream.openai import Upstream, number_in, text_in
from logitsmith.errors import Notice


class Vllm(Upstream):
    """`Upstream` describes its methods."""

    name = "vLLM"
    keeps_prompts = True
    export_target = "vllm"
    usage_fields = {"stream_options": {"include_usage": True, "continuous_usage_stats": True}}  # noqa: RUF012
    # The rendered prompt has its start token already.
    rendered_fields = {"add_special_tokens": False, "skip_special_tokens": False}  # noqa: RUF012

    def fields(self, samplers: Json, given: Json) -> tuple[Json, list[Notice]]:
        named = {
            "repetition_penalty" if k == "repeat_penalty" else k: v for k, v in samplers.items()
        }
        fields = named | given
        if grammar := fields.pop("grammar", None):
            fields["structured_outputs"] = {"grammar": grammar}
        return fields, []

    async def render(self, ask: Ask) -> str:
        root, variables = self.connection.root, dict(ask.fields.get("chat_template_kwargs", {}))
        if effort := ask.fields.get("reasoning_effort"):  # this route has no such field
            variables = {
                "reasoning_effort": effort,
                "enable_thinking": effort != "none",
            } | variables
        body = {"model": ask.model, "messages": ask.messages, "chat_template_kwargs": variables}
        body |= {k: ask.fields[k] for k in ("tools", "add_generation_prompt") if k in ask.fields}
        tokens = (await self.connection.json(f"{root}/tokenize", body)).get("tokens")
        body = {"model": ask.model, "tokens": tokens}
        return text_in(await self.connection.json(f"{root}/detokenize", body), "prompt")

    async def room_after(self, ask: Ask) -> int | None:
        """Without a limit vLLM writes 16 tokens, and older versions refuse one that is too high."""
        is_text = isinstance(ask.prompt, str)
        body = {
            "model": ask.model,
            "prompt": ask.prompt if is_text else "",
            "add_special_tokens": ask.fields.get("add_special_tokens", True),
        }
        counted = await self.connection.json(f"{self.connection.root}/tokenize", body)
        used = number_in(counted, "count") if is_text else len(ask.prompt)
        return number_in(counted, "max_model_len") - used
