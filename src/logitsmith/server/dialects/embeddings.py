"""The routes for embeddings. They hold no generated text, so a proxy passes them on."""

from starlette.responses import Response

from logitsmith.server.fields import unsupported
from logitsmith.server.responder import Responder


async def embed(responder: Responder) -> Response:
    """Behind a proxy, the upstream's own route. Our engines have no embeddings."""
    proxy = responder.reader.proxy
    if proxy is None:
        raise unsupported("embeddings", "Ask a server that has them, or stand in front of one.")
    path = responder.request.scope["path"]
    job = await responder.read(
        lambda reader, body: proxy.relay(path, body, reader.rules, keeps_model=True)
    )
    return responder.relay(job)
