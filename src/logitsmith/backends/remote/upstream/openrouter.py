"""OpenRouter, which may hand each request to another provider."""

from logitsmith.backends.remote.upstream.connection import Json
from logitsmith.backends.remote.upstream.exchange import RequestStyle, UpstreamRequest
from logitsmith.backends.remote.upstream.openai import Upstream


class OpenRouter(Upstream):
    """`Upstream` describes its methods. It is given few trials, as its free tier allows few."""

    name = "OpenRouter"
    continuations = ({},)
    least_tokens = 16
    has_few_trials = True

    def _chat_body(self, request: UpstreamRequest, style: RequestStyle) -> Json:
        """Only the provider that began a text can be expected to continue it."""
        body = super()._chat_body(request, style)
        preferences = body.get("provider") or {}
        if request.provider and request.written.open_text and isinstance(preferences, dict):
            body["provider"] = preferences | {"order": [request.provider], "allow_fallbacks": False}
        return body
