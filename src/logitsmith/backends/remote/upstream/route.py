"""The way by which one reply is asked for: as a chat, or as the completion of a prompt."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import NamedTuple, Protocol

from logitsmith.api.parts import Part
from logitsmith.backends.remote.upstream.exchange import Ask, Batch, Ending, Said, Top
from logitsmith.backends.remote.upstream.openai import Upstream
from logitsmith.backends.remote.upstream.probe import Abilities, Offer
from logitsmith.backends.remote.upstream.seams import Order, Seam
from logitsmith.backends.remote.upstream.thoughts import Markers, ThoughtReader
from logitsmith.chat.fields import CHAT_FIELDS

# With any of these, only the upstream's chat route can make the reply.
_FOR_CHATS_ALONE = ("tools", "response_format", "grammar", "structured_outputs")
# A new request would begin its grammar again, in the middle of the text.
_GRAMMARS = ("response_format", "grammar", "structured_outputs")


class Way(NamedTuple):
    """What is possible for one request.

    Attributes:
        resumes: The parts in whose middle the upstream can go on.
        offer: What comes with the text.
        is_rendered: Whether a chat is sent as the completion of its prompt.
    """

    resumes: frozenset[Part]
    offer: Offer
    is_rendered: bool = False


def way_for(ask: Ask, upstream: Upstream, abilities: Abilities) -> Way:
    """Prefers the chat route, since there the upstream itself knows its model's formats."""
    fields, everything = ask.fields, frozenset[Part](("reasoning", "answer"))
    has_grammar = any(map(fields.get, _GRAMMARS))
    if ask.messages is None:
        resumes = isinstance(ask.prompt, str) and not has_grammar
        return Way(everything if resumes else frozenset(), abilities.completion)
    continues = abilities.manners.continuation is not None
    may_think = (
        abilities.thinks or fields.get("reasoning_effort") or fields.get("chat_template_kwargs")
    )
    # A template may continue an open thought, and yet spell a closed one in a way that derails.
    needs_text = upstream.must_finish or not continues or may_think
    is_text = all(map(_is_text, ask.messages)) and not any(map(fields.get, _FOR_CHATS_ALONE))
    if abilities.renders and needs_text and is_text:
        return Way(everything, abilities.completion, is_rendered=True)
    offer = abilities.chat
    if fields.get("tools"):  # llama-server refuses to stream logprobs then
        offer = offer._replace(streams_them=False)
    if has_grammar or not continues:
        return Way(frozenset(), offer)
    return Way(everything if abilities.continues_thought else frozenset(("answer",)), offer)


class _Mender(Protocol):
    def mend(self, batch: Batch) -> Batch: ...


class Route:
    """Makes the requests for one reply."""

    def __init__(self, upstream: Upstream, abilities: Abilities, way: Way) -> None:
        self._upstream, self._manners, self._way = upstream, abilities.manners, way
        self._rendered: tuple[object, str] | None = None  # some messages, and their prompt
        self._markers: Markers | None = None
        self._may_fill_context = False  # whether one of its completions has had no limit

    async def write(self, ask: Ask) -> AsyncGenerator[Batch]:
        """Yields what the upstream adds to `ask.said`, part by part."""
        repeats = self._manners.repeats_prefill and not self._is_completion(ask)
        seam = Seam(ask.said, repeats=repeats)
        sent = await self._as_sent(ask._replace(said=seam.prefill))
        if (room := await self._room_after(sent)) is not None:
            if room < 1 and self._may_fill_context:
                yield [Ending("length", tokens=0)]  # the reply so far has filled it
                return
            self._may_fill_context = True
            # A first prompt that is too long is sent, so that the upstream says what is wrong.
            room = max(room, 1)
            sent = sent._replace(max_tokens=min(room, sent.max_tokens or room))
        menders: list[_Mender] = [seam, Order(ask.said.part)]
        if self._markers:
            menders.insert(0, ThoughtReader(self._markers, ask.said))
        async with aclosing(self._upstream.write(sent, self._manners)) as batches:
            async for batch in batches:
                for mender in menders:
                    batch = mender.mend(batch)
                yield batch

    async def peek(self, ask: Ask) -> Top | None:
        """Returns the alternatives for the token after `ask.said`."""
        seam = Seam(ask.said, repeats=False)
        sent = await self._as_sent(ask._replace(said=seam.prefill))
        sent = sent._replace(alternatives=self._way.offer.alternatives)
        return seam.moved(await self._upstream.peek(sent, self._manners))

    async def _room_after(self, sent: Ask) -> int | None:
        """Returns the rest of the context, if a reply with no limit must ask for that by number."""
        is_limited = sent.max_tokens is not None and not self._may_fill_context
        if sent.messages is not None or is_limited:
            return None
        if isinstance(sent.prompt, str):
            sent = sent._replace(prompt=sent.prompt + sent.said.answer, said=Said())
        return await self._upstream.room_after(sent)

    def _is_completion(self, ask: Ask) -> bool:
        return ask.messages is None or self._way.is_rendered

    async def _as_sent(self, ask: Ask) -> Ask:
        if not self._way.is_rendered:
            return ask
        if not self._rendered or self._rendered[0] is not ask.messages:
            self._rendered = ask.messages, await self._upstream.render(ask)
        prompt = self._rendered[1]
        if ask.fields.get("reasoning_format") == "none":
            prompt += ask.said.answer
        else:
            self._markers = self._markers or Markers(prompt)
            prompt += self._markers.spell(ask.said)
        fields = {name: value for name, value in ask.fields.items() if name not in CHAT_FIELDS}
        fields |= self._upstream.rendered_fields
        return ask._replace(messages=None, prompt=prompt, fields=fields, said=Said())


def _is_text(message: object) -> bool:
    content = message.get("content") if isinstance(message, dict) else None
    parts: Sequence[object] = content if isinstance(content, list) else ()
    return all(isinstance(part, dict) and part.get("type") == "text" for part in parts)
