"""Finds out what an upstream is, and tries what it can do. The trials take a few tokens each."""

import re
from collections.abc import Awaitable
from contextlib import aclosing
from typing import NamedTuple, TypeVar

from logitsmith.api.parts import Part
from logitsmith.backends.remote.upstream.connection import Connection, Json
from logitsmith.backends.remote.upstream.exchange import (
    PartialReply,
    Piece,
    RequestStyle,
    UpstreamRequest,
)
from logitsmith.backends.remote.upstream.llama_cpp import LlamaServer
from logitsmith.backends.remote.upstream.ollama import Ollama
from logitsmith.backends.remote.upstream.openai import Upstream
from logitsmith.backends.remote.upstream.sglang import Sglang
from logitsmith.backends.remote.upstream.vllm import Vllm
from logitsmith.errors import UpstreamError

T = TypeVar("T")

_KINDS = {"llamacpp": LlamaServer, "sglang": Sglang, "vllm": Vllm}  # by `owned_by`
_BEGINNING = "The quick brown fox jumps over the"
_REST = " lazy"
_QUESTION = f"Repeat this exactly: {_BEGINNING}{_REST} dog."
_STYLES = (RequestStyle(), RequestStyle("max_completion_tokens"), RequestStyle(tells_usage=False))
_CONTINUATIONS: tuple[Json, ...] = (
    {},
    {"continue_final_message": True, "add_generation_prompt": False},
    {"message": {"prefix": True}},
)
_ALTERNATIVES = (20, 5)  # the usual limits
_BIASED_ID = "2000"  # an ordinary token, in any vocabulary
_GREEDY = {"temperature": 0}
_REFUSALS = (400, 404, 405, 415, 422, 500, 501)  # any other status says nothing about an ability


class RouteFeatures(NamedTuple):
    """What one route, of chats or of completions, has beside its text."""

    alternatives: int = 0  # the most for each token
    streams_them: bool = False
    takes_bias: bool = False


class Abilities(NamedTuple):
    """What an upstream did for one model."""

    style: RequestStyle
    chat: RouteFeatures
    completion: RouteFeatures
    thinks: bool  # without being asked to
    continues_thought: bool  # in a chat
    renders: bool

    def summary(self) -> str:
        """Returns a sentence for the log."""
        continues = self.style.continuation is not None
        features = self.chat if continues or not self.renders else self.completion
        if not (continues or self.renders):
            can = "cannot continue a text, so a reply is held, and asked for again at a match"
        elif features.alternatives:
            can = "continues a text and gives alternatives, so a match is rewound"
        else:
            can = "continues a text but gives no alternatives, so a match is asked for again"
        return f"{can}; it takes {'' if features.takes_bias else 'no '}logit_bias"


async def identify(connection: Connection) -> tuple[Upstream, list[Json]]:
    """Returns the upstream as its kind, and the models that it lists."""
    models = await listed_models(connection)
    if kind := _KINDS.get(str(models[0].get("owned_by")) if models else ""):
        return kind(connection), models
    try:
        async with connection.open(f"{connection.root}/", None) as response:
            is_ollama = await connection.read(response) == b"Ollama is running"
    except UpstreamError as error:
        if error.code != "upstream_redirects":
            raise
        is_ollama = False
    return (Ollama if is_ollama else Upstream)(connection), models


async def listed_models(connection: Connection) -> list[Json]:
    listing = await _unless_refused(connection.json(f"{connection.api}/models"))
    models = listing.get("data") if listing else None
    found = models if isinstance(models, list) else []
    return [m for m in found if isinstance(m, dict) and isinstance(m.get("id"), str)]


async def try_out(upstream: Upstream, model: str) -> Abilities:
    """Raises the upstream's own error if neither of its routes answers for the model."""
    chat = UpstreamRequest(model, [{"role": "user", "content": _QUESTION}], max_tokens=16)
    completion = UpstreamRequest(model, None, _BEGINNING, max_tokens=2)
    style = RequestStyle()
    reply = None
    refusal = None
    for tried in _STYLES:
        try:
            reply = await _reply(upstream, chat, tried)
            style = tried
            break
        except UpstreamError as error:
            refusal = refusal or error
            if not _is_refusal(error):
                raise
    completes = await _unless_refused(_reply(upstream, completion, style)) is not None
    if reply is None and not completes and refusal:
        raise refusal
    chat = chat._replace(fields=_GREEDY, max_tokens=4)
    of_chats = RouteFeatures()
    of_completions = RouteFeatures()
    continues_thought = False
    renders = False
    if reply is not None:
        style = await _with_continuation(upstream, chat, style)
        of_chats = await _features(upstream, chat, style)
    if completes:
        of_completions = await _features(upstream, completion, style)
    if style.continuation is not None:
        thought = PartialReply(f"I am to repeat this: {_BEGINNING}", part="reasoning")
        repeats = await _goes_on(upstream, chat._replace(written=thought), style)
        continues_thought = repeats is not None
    if completes:
        prompt = await _unless_refused(upstream.render(chat))
        renders = _QUESTION in (prompt or "")
    thinks = any(piece.part == "reasoning" for piece in reply or ())
    return Abilities(style, of_chats, of_completions, thinks, continues_thought, renders)


async def _with_continuation(
    upstream: Upstream, chat: UpstreamRequest, style: RequestStyle
) -> RequestStyle:
    chat = chat._replace(written=PartialReply("", _BEGINNING, "answer"))
    for fields in _CONTINUATIONS:
        tried = style._replace(continuation=fields)
        repeats = await _goes_on(upstream, chat, tried)
        if repeats is not None:
            return tried._replace(repeats_prefill=repeats)
    return style


async def _goes_on(
    upstream: Upstream, request: UpstreamRequest, style: RequestStyle
) -> bool | None:
    """Returns None if a text is not continued, and otherwise whether it is repeated first.

    Some servers close the message and begin a new turn, with no error. A new turn does not begin
    with a space. It may begin with the whole sentence, but not within a limit of two tokens.
    """
    reply = await _unless_refused(_reply(upstream, request._replace(max_tokens=2), style))
    text = _text(reply, request.written.part or "answer")
    given = request.written.open_text
    rest = text.lstrip().removeprefix(given) if given in text else text
    return given in text if rest.startswith(_REST[:2]) else None


async def _features(
    upstream: Upstream, request: UpstreamRequest, style: RequestStyle
) -> RouteFeatures:
    biased = request._replace(fields=_GREEDY | {"logit_bias": {_BIASED_ID: 100}}, max_tokens=4)
    reply = await _unless_refused(_reply(upstream, biased, style))
    letters = "".join((_text(reply, "reasoning") + _text(reply, "answer")).split())
    takes_bias = bool(re.fullmatch(r"(.+?)\1{3}", letters[:256]))
    for count in _ALTERNATIVES:
        reply = await _unless_refused(_reply(upstream, request._replace(alternatives=count), style))
        if any(piece.top for piece in reply or ()):
            return RouteFeatures(count, streams_them=True, takes_bias=takes_bias)
        if await _unless_refused(upstream.peek(request._replace(alternatives=count), style)):
            return RouteFeatures(count, takes_bias=takes_bias)
    return RouteFeatures(takes_bias=takes_bias)


async def _reply(upstream: Upstream, request: UpstreamRequest, style: RequestStyle) -> list[Piece]:
    pieces: list[Piece] = []
    async with aclosing(upstream.write(request, style)) as batches:
        async for batch in batches:
            pieces += [event for event in batch if isinstance(event, Piece)]
            if len(pieces) > 1024:  # it ignores the limit
                break
    return pieces


def _text(pieces: list[Piece] | None, part: Part) -> str:
    return "".join(piece.text for piece in pieces or () if piece.part == part)


async def _unless_refused(trial: Awaitable[T]) -> T | None:
    try:
        return await trial
    except UpstreamError as error:
        if not _is_refusal(error):
            raise
        return None


def _is_refusal(error: UpstreamError) -> bool:
    return error.status in _REFUSALS or error.code == "upstream_unreadable"
