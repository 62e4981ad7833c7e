"""The way by which one reply is asked for: as a chat, or as the completion of a prompt."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import NamedTuple, Protocol

from logitsmith.api.parts import Part
from logitsmith.backends.remote.upstream.abilities import Abilities, Findings, RouteFeatures
from logitsmith.backends.remote.upstream.concessions import Concessions
from logitsmith.backends.remote.upstream.exchange import (
    Batch,
    Finish,
    PartialReply,
    RequestStyle,
    TopLogprobs,
    UpstreamRequest,
)
from logitsmith.backends.remote.upstream.failures import is_refusal
from logitsmith.backends.remote.upstream.joins import Join, PartOrder
from logitsmith.backends.remote.upstream.openai import Upstream
from logitsmith.backends.remote.upstream.refusals import ClientsChoices, restyled
from logitsmith.backends.remote.upstream.restarts import RestartWatch
from logitsmith.backends.remote.upstream.thoughts import ThoughtMarkers, ThoughtReader
from logitsmith.chat.fields import CHAT_FIELDS
from logitsmith.errors import UpstreamError

# With any of these, only the upstream's chat route can make the reply.
_FOR_CHATS_ALONE = ("tools", "response_format", "grammar", "structured_outputs")
# A new request would begin its grammar again, in the middle of the text.
_GRAMMARS = ("response_format", "grammar", "structured_outputs")
_MOST_LOGPROBS = 20  # of OpenAI's Responses route


class Routing(NamedTuple):
    """What is possible for one request.

    Attributes:
        resumes: The parts in whose middle the upstream can go on.
        features: What comes with the text.
        is_rendered: Whether a chat is sent as the completion of its prompt.
    """

    resumes: frozenset[Part]
    features: RouteFeatures
    is_rendered: bool = False


def routing_for(request: UpstreamRequest, upstream: Upstream, abilities: Abilities) -> Routing:
    """Prefers the chat route, since there the upstream itself knows its model's formats."""
    fields = request.fields
    everything = frozenset[Part](("reasoning", "answer"))
    has_grammar = any(map(fields.get, _GRAMMARS))
    if request.native_path:
        return Routing(frozenset(), RouteFeatures(_MOST_LOGPROBS, streams_them=True))
    if request.messages is None:
        resumes = isinstance(request.prompt, str) and not has_grammar
        return Routing(everything if resumes else frozenset(), abilities.completion)
    continues = abilities.style.continuation is not None
    may_think = (
        abilities.thinks or fields.get("reasoning_effort") or fields.get("chat_template_kwargs")
    )
    # A template may continue an open thought, and yet spell a closed one in a way that derails.
    needs_text = upstream.must_finish or not continues or may_think
    is_text = all(map(_is_text, request.messages)) and not any(map(fields.get, _FOR_CHATS_ALONE))
    if abilities.renders and needs_text and is_text:
        return Routing(everything, abilities.completion, is_rendered=True)
    features = abilities.chat
    if fields.get("tools"):
        continues = continues and upstream.continues_beside_tools
        if upstream.is_local:  # llama-server refuses to stream logprobs then
            features = features._replace(streams_them=False)
    if has_grammar or not continues:
        return Routing(frozenset(), features)
    return Routing(everything if abilities.continues_thought else frozenset(("answer",)), features)


class _Mender(Protocol):
    def mend(self, batch: Batch) -> Batch: ...


class Route:
    """Makes the requests for one reply."""

    def __init__(
        self,
        upstream: Upstream,
        findings: Findings,
        routing: Routing,
        clients: ClientsChoices,
        concessions: Concessions,
    ) -> None:
        self._upstream = upstream
        self._findings = findings
        self._style = findings.abilities.style
        self._refused_styles: list[RequestStyle] = []
        self._routing = routing
        self._clients = clients
        self._concessions = concessions
        self._is_plain = False  # whether it sends only what the client chose
        self._has_been_accepted = False
        self._restarts = RestartWatch()
        self._provider: str | None = None
        self._rendered: tuple[object, str] | None = None  # some messages, and their prompt
        self._markers: ThoughtMarkers | None = None
        self._crams_thought: bool | None = None  # known once an answer after one is continued
        self._may_fill_context = False  # whether one of its completions has had no limit

    async def write(self, request: UpstreamRequest) -> AsyncGenerator[Batch]:
        """Yields what the upstream adds to `request.written`, part by part."""
        repeats = self._style.repeats_prefill and not self._is_completion(request)
        join = self._join(request, repeats=repeats)
        sent = await self._as_sent(request._replace(written=join.prefill))
        if (room := await self._room_after(sent)) is not None:
            if room < 1 and self._may_fill_context:
                yield [Finish("length", tokens=0)]  # the reply so far has filled it
                return
            self._may_fill_context = True
            # A first prompt that is too long is sent, so that the upstream says what is wrong.
            room = max(room, 1)
            sent = sent._replace(max_tokens=min(room, sent.max_tokens or room))
        menders = self._menders(request, join)
        try:
            async with aclosing(self._upstream.write(sent, self._style)) as batches:
                async for batch in batches:
                    self._note_acceptance(request)
                    for mender in menders:
                        batch = mender.mend(batch)
                    yield batch
        except UpstreamError as error:
            if not (error.code == "context_length_exceeded" and self._has_been_accepted):
                raise
            yield [Finish("length", tokens=0)]  # the prompt did fit, so the reply has filled it

    async def peek(self, request: UpstreamRequest) -> TopLogprobs | None:
        """Returns the alternatives for the token after `request.written`."""
        if self._is_plain:
            return None
        join = self._join(request, repeats=False)
        sent = await self._as_sent(request._replace(written=join.prefill))
        sent = sent._replace(alternatives=self._routing.features.alternatives)
        return join.moved(await self._upstream.peek(sent, self._style))

    def gives_way(self, request: UpstreamRequest, error: UpstreamError) -> bool:
        """Is told that a request was refused. Returns whether it would now be sent differently."""
        if self._concessions.concede(request, error):
            return True
        if not is_refusal(error):
            return False
        style = restyled(self._style, request, error)
        is_altered = not self._is_plain and self._clients.restored_in(request) != request
        if is_altered and not (style and style.streams):
            self._is_plain = True
            return True
        if style is None or style in self._refused_styles:
            return False
        self._refused_styles.append(self._style)
        self._style = style
        return True

    def _join(self, request: UpstreamRequest, *, repeats: bool) -> Join:
        keeps_lines = self._upstream.is_local or self._is_completion(request)
        return Join(request.written, repeats=repeats, keeps_lines=keeps_lines)

    def _menders(self, request: UpstreamRequest, join: Join) -> list[_Mender]:
        """Returns what a stream's batches go through, in order."""
        if request.native_path:
            return []
        order = PartOrder(request.written.part)
        if self._markers:
            return [ThoughtReader(self._markers, request.written), join, order]
        if self._is_completion(request):
            return [join, order]
        self._restarts.begin(request.written)
        return [join, self._restarts, order]

    def _note_acceptance(self, request: UpstreamRequest) -> None:
        self._has_been_accepted = True
        if self._refused_styles:
            self._findings.learn(self._style)
        if request.handle and not self._provider:
            self._provider = request.handle.extras.provider

    async def _room_after(self, sent: UpstreamRequest) -> int | None:
        """Returns the rest of the context, if a reply with no limit must ask for that by number."""
        is_limited = sent.max_tokens is not None and not self._may_fill_context
        if sent.messages is not None or is_limited:
            return None
        if isinstance(sent.prompt, str):
            sent = sent._replace(prompt=sent.prompt + sent.written.answer, written=PartialReply())
        return await self._upstream.room_after(sent)

    def _for_gateway(self, request: UpstreamRequest) -> UpstreamRequest:
        """Keeps a reply with its provider, and raises a limit that some providers would refuse."""
        limit = request.max_tokens
        if limit is not None and limit != self._clients.max_tokens:
            limit = max(limit, self._upstream.least_tokens)
        return request._replace(max_tokens=limit, provider=self._provider)

    async def _with_spaced_thought(self, request: UpstreamRequest) -> UpstreamRequest:
        """A model that misses the line breaks round its closed thought may not know it for one."""
        written = request.written
        follows_thought = written.part == "answer" and written.reasoning and request.messages
        if not (follows_thought and self._findings.abilities.renders):
            return request
        if self._crams_thought is None:
            self._crams_thought = await self._upstream.crams_thought(request, self._style)
        if not self._crams_thought:
            return request
        spaced = PartialReply(f"\n{written.reasoning.strip()}\n", f"\n{written.answer}", "answer")
        return request._replace(written=spaced)

    def _is_completion(self, request: UpstreamRequest) -> bool:
        return request.messages is None or self._routing.is_rendered

    async def _as_sent(self, request: UpstreamRequest) -> UpstreamRequest:
        if self._is_plain:
            request = self._clients.restored_in(request)
        request = self._concessions.applied_to(request)
        if not self._routing.is_rendered:
            return self._for_gateway(await self._with_spaced_thought(request))
        if not self._rendered or self._rendered[0] is not request.messages:
            self._rendered = request.messages, await self._upstream.render(request)
        prompt = self._rendered[1]
        if request.fields.get("reasoning_format") == "none":
            prompt += request.written.answer
        else:
            self._markers = self._markers or ThoughtMarkers(prompt)
            prompt += self._markers.spell(request.written)
        fields = {name: value for name, value in request.fields.items() if name not in CHAT_FIELDS}
        fields |= self._upstream.rendered_fields
        return request._replace(messages=None, prompt=prompt, fields=fields, written=PartialReply())


def _is_text(message: object) -> bool:
    content = message.get("content") if isinstance(message, dict) else None
    parts: Sequence[object] = content if isinstance(content, list) else ()
    return all(isinstance(part, dict) and part.get("type") == "text" for part in parts)
