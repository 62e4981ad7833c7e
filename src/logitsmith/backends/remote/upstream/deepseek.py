"""DeepSeek's API, which continues a message only at another address, and never beside tools."""

from logitsmith.backends.remote.upstream.connection import Json
from logitsmith.backends.remote.upstream.exchange import RequestStyle, UpstreamRequest
from logitsmith.backends.remote.upstream.openai import AS_PREFIX, Upstream


class DeepSeek(Upstream):
    """`Upstream` describes its methods."""

    name = "DeepSeek"
    continuations = (AS_PREFIX,)
    continues_beside_tools = False

    def _url_and_body(self, request: UpstreamRequest, style: RequestStyle) -> tuple[str, Json]:
        url, body = super()._url_and_body(request, style)
        if request.messages is None or request.written.open_text:
            beta = self.connection.root.removesuffix("/beta") + "/beta"
            url = beta + url.removeprefix(self.connection.api)
        return url, body
