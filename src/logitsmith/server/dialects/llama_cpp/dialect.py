"""llama-server's routes."""

from collections.abc import Callable

from starlette.responses import Response

from logitsmith.backends.backend import known_vocabulary
from logitsmith.server.dialect import Dialect, Endpoint
from logitsmith.server.dialects.llama_cpp import prompts, schemas, settings
from logitsmith.server.dialects.llama_cpp.completion import LlamaCppExchange
from logitsmith.server.dialects.openai.conventions import CONVENTIONS
from logitsmith.server.reader import Json, Reader
from logitsmith.server.responder import Responder


async def llama_complete(responder: Responder) -> Response:
    """Continues a prompt, as llama-server's own route does."""
    return await responder.generate(LlamaCppExchange)


async def apply_template(responder: Responder) -> Response:
    """A conversation as the model's prompt, in llama.cpp's shape."""
    return await responder.answer(prompts.apply_template)


async def tokenize(responder: Responder) -> Response:
    """Text to token ids, in llama.cpp's shape."""
    return await _with_vocabulary(responder, prompts.tokenize)


async def detokenize(responder: Responder) -> Response:
    """Token ids to text, in llama.cpp's shape."""
    return await _with_vocabulary(responder, prompts.detokenize)


async def properties(responder: Responder) -> Response:
    """The context size, the chat template and the defaults, in llama.cpp's shape."""
    return await responder.compute(lambda: settings.properties(responder.reader))


async def _with_vocabulary(responder: Responder, work: Callable[[Reader, Json], Json]) -> Response:
    """Answers by the `work`. A proxy that has no vocabulary lets its upstream answer."""
    proxy = responder.reader.proxy
    if proxy is None or known_vocabulary(responder.reader.backend) is not None:
        return await responder.answer(work)
    path = responder.request.scope["path"]
    job = await responder.read(lambda reader, body: proxy.relay(path, body, reader.rules))
    return responder.relay(job)


LLAMA_CPP = Dialect(
    title="part of llama-server's",
    endpoints=[
        Endpoint("POST", "/completion", llama_complete, schemas.completion),
        Endpoint("POST", "/apply-template", apply_template, schemas.apply_template),
        Endpoint("POST", "/tokenize", tokenize, schemas.tokenize),
        Endpoint("POST", "/detokenize", detokenize, schemas.detokenize),
        Endpoint("GET", "/props", properties, schemas.properties),
    ],
    conventions=CONVENTIONS,
)
