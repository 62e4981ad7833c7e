"""SGLang, which has OpenAI's routes, and like OpenAI gives a completion 16 tokens by default."""

from logitsmith.backends.remote.upstream.exchange import UpstreamRequest
from logitsmith.backends.remote.upstream.openai import Upstream, number_in

# It keeps some of the context for speculative decoding, and does not say how much.
_RESERVED_TOKENS = 64


class Sglang(Upstream):
    """`Upstream` describes its methods."""

    name = "SGLang"
    is_local = True

    async def room_after(self, request: UpstreamRequest) -> int | None:
        """Only new versions have /tokenize, so a completion of one token counts the prompt."""
        api = self.connection.api
        listing = await self.connection.json(f"{api}/models")
        match listing.get("data"):
            case [{"max_model_len": int(context)}, *_]:  # any others are this model's adapters
                body = {"model": request.model, "prompt": request.prompt, "max_tokens": 1}
                counted = await self.connection.json(f"{api}/completions", body)
                used = number_in(counted, "usage", "prompt_tokens")
                return context - used - _RESERVED_TOKENS
        return None
