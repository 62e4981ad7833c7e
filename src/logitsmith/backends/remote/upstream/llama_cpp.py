"""llama-server, which continues a last assistant message, and in newer builds a thought too."""

from logitsmith.backends.backend import Description
from logitsmith.backends.remote.upstream.connection import Json
from logitsmith.backends.remote.upstream.exchange import RequestStyle, UpstreamRequest
from logitsmith.backends.remote.upstream.openai import Upstream, assistant_message, text_in
from logitsmith.errors import Notice
from logitsmith.formats.families import THINK
from logitsmith.formats.markers import THOUGHT_TAGS


class LlamaServer(Upstream):
    """`Upstream` describes its methods."""

    name = "llama-server"
    is_local = True
    keeps_prompts = True
    export_target = "llama.cpp"
    # It notices a closed stream only after its next token. A request that came sooner would find
    # the slot busy, and read the whole prompt again in another.
    takes_hang_up = True
    usage_fields = {**Upstream.usage_fields, "return_progress": True}  # noqa: RUF012
    # It gives no logprobs for a token that ends inside a character, so it is made to draw a letter.
    # The logprobs are those from before any bias.
    peek_fields = {"logit_bias": [["a", 1000]], "temperature": 0}  # noqa: RUF012
    # It leaves special tokens out of the text unless it is told to keep them.
    rendered_fields = {"preserved_tokens": sorted(THOUGHT_TAGS)}  # noqa: RUF012

    def fields(self, samplers: Json, given: Json) -> tuple[Json, list[Notice]]:
        return samplers | given, []

    async def render(self, request: UpstreamRequest) -> str:
        body = {**request.fields, "model": request.model, "messages": request.messages}
        return await self._prompt_for(body)

    async def crams_thought(self, request: UpstreamRequest, style: RequestStyle) -> bool:
        """It does where the template shows it no line breaks round a thought, as SmolLM3's."""
        prompt = await self._prompt_for(self._chat_body(request, style))
        return prompt.endswith(THINK.closes.strip() + request.written.answer)

    async def _prompt_for(self, body: Json) -> str:
        url = f"{self.connection.root}/apply-template"
        return text_in(await self.connection.json(url, body), "prompt")

    async def describe(self) -> Description:
        found = await self.connection.json(f"{self.connection.root}/props")
        names = ("chat_template", "bos_token", "eos_token")
        template, start, end = (str(found.get(name) or "") for name in names)
        return Description(template, start, end)

    async def count(self, request: UpstreamRequest) -> int | None:
        prompt = await self.render(request) + request.written.open_text
        body = {"model": request.model, "content": prompt, "add_special": True}
        counted = await self.connection.json(f"{self.connection.root}/tokenize", body)
        tokens = counted.get("tokens")
        return len(tokens) if isinstance(tokens, list) else None

    def _continuation(self, request: UpstreamRequest, style: RequestStyle) -> Json:
        written = request.written
        if written.part == "answer" and written.reasoning and not written.answer.strip():
            # It would take such a message for a thought that is still open.
            return {
                "messages": [*(request.messages or ()), assistant_message(written)],
                "continue_final_message": "content",
                "add_generation_prompt": False,
            }
        return super()._continuation(request, style)
