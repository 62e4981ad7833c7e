"""Tries what an upstream can do for a model. The trials take a few tokens each."""

import re
from collections.abc import Awaitable
from contextlib import aclosing
from typing import TypeVar

from logitsmith.api.parts import Part
from logitsmith.backends.remote.upstream.abilities import Abilities, RouteFeatures, TrialResult
from logitsmith.backends.remote.upstream.exchange import (
    Batch,
    PartialReply,
    Piece,
    RequestStyle,
    UpstreamRequest,
)
from logitsmith.backends.remote.upstream.failures import is_down, is_passing
from logitsmith.backends.remote.upstream.native import NATIVE_ROUTES
from logitsmith.backends.remote.upstream.openai import Upstream
from logitsmith.backends.remote.upstream.thoughts import ThoughtMarkers, ThoughtReader
from logitsmith.errors import UpstreamError

T = TypeVar("T")

_BEGINNING = "The quick brown fox jumps over the"
_REST = " lazy"
_QUESTION = f"Repeat this exactly: {_BEGINNING}{_REST} dog."
_STYLES = (RequestStyle(), RequestStyle("max_completion_tokens"), RequestStyle(tells_usage=False))
_ALTERNATIVES = (20, 5)  # the usual limits
_BIASED_ID = "2000"  # an ordinary token, in any vocabulary
_GREEDY = {"temperature": 0}
_SHORT_REPLY = 16  # tokens
# Servers give these for what they cannot do, but also when something has gone wrong for a while.
_AMBIGUOUS = (403, 500)
_NO_SUCH_ROUTE = (404, 405, 501)


async def try_out(upstream: Upstream, model: str) -> TrialResult:
    """Raises only if the upstream is down or refuses the key."""
    trials = _ModelTrials(upstream, model)
    try:
        await trials.run()
    except UpstreamError as error:
        if is_down(error) or error.status == 401:
            raise
        return TrialResult(trials.found._replace(doubt=error.status), error, is_passing(error))
    return TrialResult(trials.found)


async def has_route(upstream: Upstream, model: str, path: str) -> bool | None:
    """Whether the upstream answers in a dialect other than chats, or None if that is in doubt.

    A failure that is clearly a passing one is raised.
    """
    route = NATIVE_ROUTES[path]
    fields = route.trial_fields(_QUESTION)
    request = UpstreamRequest(model, [], fields=fields, max_tokens=_SHORT_REPLY, native_path=path)
    try:
        await _reply(upstream, request, RequestStyle())
    except UpstreamError as error:
        if is_down(error) or is_passing(error) or error.status == 401:
            raise
        if error.status in _AMBIGUOUS:
            return None
        # A server that blames one of the route's own fields has that route.
        blames_field = re.search(route.own_fields, f"{error.param} {error.said}")
        return error.status not in _NO_SUCH_ROUTE and bool(blames_field)
    return True


class _ModelTrials:
    """One round of trials. It ends at the first passing failure, so as not to add to a rate limit.

    Attributes:
        found: What they have shown so far.
    """

    def __init__(self, upstream: Upstream, model: str) -> None:
        self.found = Abilities()
        self._upstream = upstream
        self._chat = UpstreamRequest(model, [{"role": "user", "content": _QUESTION}])
        self._completion = UpstreamRequest(model, None, _BEGINNING, max_tokens=2)
        self._refusal: UpstreamError | None = None  # the first

    async def run(self) -> None:
        """Raises the upstream's own error if neither of its routes answers for the model."""
        upstream = self._upstream
        chats = await self._try_chat()
        completes = False
        if not upstream.has_few_trials:
            completes = await self._answer(self._completion) is not None
        if self._refusal and not (chats or completes):
            raise self._refusal
        chat = self._chat._replace(fields=_GREEDY, max_tokens=4)
        if chats:
            await self._try_continuations(chat)
            features = await self._features(chat)
            self.found = self.found._replace(chat=features)
        if completes:
            features = await self._features(self._completion)
            self.found = self.found._replace(completion=features)
        if self.found.style.continuation is not None and not upstream.has_few_trials:
            thought = PartialReply(f"I am to repeat this: {_BEGINNING}", part="reasoning")
            repeats = await self._goes_on(chat._replace(written=thought), self.found.style)
            self.found = self.found._replace(continues_thought=repeats is not None)
        if completes:
            await self._try_rendering(chat)
        context = await self._unless_refused(upstream.context_of(chat.model))
        self.found = self.found._replace(context=context)

    async def _try_chat(self) -> bool:
        """Finds a style in which a chat is answered, and returns whether there is one."""
        for style in _STYLES:
            reply = await self._answer(self._chat._replace(max_tokens=_SHORT_REPLY), style)
            if reply is not None:
                self.found = self.found._replace(
                    style=style, thinks=bool(_text(reply, "reasoning"))
                )
                return True
            if self._refusal and self._refusal.status in _NO_SUCH_ROUTE:
                break
        return False

    async def _try_continuations(self, chat: UpstreamRequest) -> None:
        chat = chat._replace(written=PartialReply("", _BEGINNING, "answer"))
        for fields in self._upstream.continuations:
            style = self.found.style._replace(continuation=fields)
            repeats = await self._goes_on(chat, style)
            if repeats is not None:
                self.found = self.found._replace(style=style._replace(repeats_prefill=repeats))
                return

    async def _goes_on(self, request: UpstreamRequest, style: RequestStyle) -> bool | None:
        """Returns None if a text is not continued, and otherwise whether it is repeated first.

        Some servers close the message and begin a new turn, with no error. A new turn does not
        begin with a space. It may begin with the whole sentence, but not within two tokens.
        """
        limit = max(self._upstream.least_tokens, 2)
        reply = await self._answer(request._replace(max_tokens=limit), style)
        text = _text(reply, request.written.part or "answer")
        given = request.written.open_text
        repeats = given in text and limit == 2
        rest = text.lstrip().removeprefix(given) if repeats else text
        return repeats if rest.startswith(_REST[:2]) else None

    async def _features(self, request: UpstreamRequest) -> RouteFeatures:
        upstream = self._upstream
        limit = max(upstream.least_tokens, 4)
        fields = _GREEDY | {"logit_bias": {_BIASED_ID: 100}}
        reply = await self._answer(request._replace(fields=fields, max_tokens=limit))
        letters = "".join((_text(reply, "reasoning") + _text(reply, "answer")).split())
        takes_bias = bool(re.fullmatch(r"(.+?)\1{3,}", letters[:256]))
        for count in _ALTERNATIVES:
            asking = request._replace(alternatives=count, max_tokens=limit)
            if any(piece.top for piece in await self._answer(asking) or ()):
                return RouteFeatures(count, streams_them=True, takes_bias=takes_bias)
            if upstream.has_few_trials:
                break
            if await self._unless_refused(upstream.peek(asking, self.found.style)):
                return RouteFeatures(count, takes_bias=takes_bias)
        return RouteFeatures(takes_bias=takes_bias)

    async def _try_rendering(self, chat: UpstreamRequest) -> None:
        prompt = await self._unless_refused(self._upstream.render(chat)) or ""
        if _QUESTION not in prompt:
            return
        if self.found.thinks and not await self._shows_thought(prompt):
            return
        self.found = self.found._replace(renders=True)

    async def _shows_thought(self, prompt: str) -> bool:
        """Whether raw text has the thought's markers. Without them it passes for the answer."""
        fields = self._upstream.rendered_fields
        request = self._completion._replace(prompt=prompt, fields=fields, max_tokens=_SHORT_REPLY)
        raw: Batch = [*(await self._answer(request) or ())]
        read = ThoughtReader(ThoughtMarkers(prompt), PartialReply()).mend(raw)
        return any(isinstance(piece, Piece) and piece.part == "reasoning" for piece in read)

    async def _answer(
        self, request: UpstreamRequest, style: RequestStyle | None = None
    ) -> list[Piece] | None:
        return await self._unless_refused(
            _reply(self._upstream, request, style or self.found.style)
        )

    async def _unless_refused(self, trial: Awaitable[T]) -> T | None:
        try:
            return await trial
        except UpstreamError as error:
            if is_down(error) or is_passing(error) or error.status == 401:
                raise
            self._refusal = self._refusal or error
            if error.status in _AMBIGUOUS:
                self.found = self.found._replace(doubt=error.status)
            return None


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
