"""Finds out which kind of server an upstream is."""

import re
from typing import NamedTuple

from logitsmith.backends.remote.upstream.connection import Connection, Json
from logitsmith.backends.remote.upstream.deepseek import DeepSeek
from logitsmith.backends.remote.upstream.failures import is_down, is_passing
from logitsmith.backends.remote.upstream.llama_cpp import LlamaServer
from logitsmith.backends.remote.upstream.mistral import Mistral
from logitsmith.backends.remote.upstream.ollama import Ollama
from logitsmith.backends.remote.upstream.openai import Upstream
from logitsmith.backends.remote.upstream.openrouter import OpenRouter
from logitsmith.backends.remote.upstream.sglang import Sglang
from logitsmith.backends.remote.upstream.vllm import Vllm
from logitsmith.errors import UpstreamError

_BY_OWNER = {
    "deepseek": DeepSeek,
    "llamacpp": LlamaServer,
    "mistralai": Mistral,
    "sglang": Sglang,
    "vllm": Vllm,
}
_DEEPSEEKS_OTHER_ADDRESS = re.compile(r"https://api\.deepseek\.com/beta")


class Identity(NamedTuple):
    """What an upstream has told of itself.

    Attributes:
        upstream: As its kind.
        models: Those that it lists.
        refusal: Its error, if it would not list them. Anthropic wants another header for that.
        is_sure: False if that was for a passing cause, so that it should be asked again.
    """

    upstream: Upstream
    models: list[Json]
    refusal: UpstreamError | None = None
    is_sure: bool = True


async def identify(connection: Connection) -> Identity:
    """Raises only if the upstream is down."""
    if _DEEPSEEKS_OTHER_ADDRESS.fullmatch(connection.api):
        return Identity(DeepSeek(connection), [])
    refusal = None
    models = []
    try:
        models = _models_in(await connection.json(f"{connection.api}/models"))
    except UpstreamError as error:
        if is_down(error):
            raise
        if is_passing(error):
            return Identity(Upstream(connection), [], error, is_sure=False)
        refusal = error
    first = models[0] if models else {}
    kind = _BY_OWNER.get(str(first.get("owned_by")), Upstream)
    if "canonical_slug" in first:
        kind = OpenRouter
    elif kind is Upstream and await _is_ollama(connection):
        kind = Ollama
    return Identity(kind(connection), models, refusal)


def _models_in(listing: Json) -> list[Json]:
    models = listing.get("data")
    found = models if isinstance(models, list) else []
    return [m for m in found if isinstance(m, dict) and isinstance(m.get("id"), str)]


async def _is_ollama(connection: Connection) -> bool:
    try:
        async with connection.open(f"{connection.root}/", None) as response:
            return await connection.read(response) == b"Ollama is running"
    except UpstreamError:
        return False
