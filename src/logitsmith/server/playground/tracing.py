"""Streams that also tell the playground what happened at each token, in each chunk's `trace`."""

from logitsmith.api.replies import Delta
from logitsmith.backends.backend import Request
from logitsmith.server.dialects.openai.chat import ChatExchange
from logitsmith.server.dialects.openai.choices import ChoicesExchange
from logitsmith.server.dialects.openai.completions import CompletionsExchange
from logitsmith.server.playground.trace import Trace
from logitsmith.server.reader import Json


class _TracedExchange(ChoicesExchange):
    """Has a `Trace` observe each reply, and adds its notes to the chunks."""

    def _adjusted(self, request: Request) -> Request:
        return request._replace(observers=[Trace], wants_odds=True)

    def _chunk_for(self, delta: Delta) -> Json | None:
        chunk = super()._chunk_for(delta)
        if not delta.notes:
            return chunk
        if chunk is None:  # a step is sent even while its text is held
            chunk = self._chunk(delta.choice, self._of_delta(delta))
        chunk["trace"] = delta.notes
        return chunk


class TracedChat(_TracedExchange, ChatExchange):
    """A chat completion with its trace."""


class TracedCompletions(_TracedExchange, CompletionsExchange):
    """A raw completion with its trace."""
