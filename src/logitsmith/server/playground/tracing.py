"""Streams that also tell the playground what happened at each token, in each chunk's `trace`."""

from logitsmith.api.replies import Delta
from logitsmith.backends.backend import Backend, Request
from logitsmith.checking.disclosure import is_visible
from logitsmith.checking.match import Entry
from logitsmith.decoding.trace import Step, Undone
from logitsmith.server.dialects.openai.chat import ChatExchange
from logitsmith.server.dialects.openai.choices import ChoicesExchange
from logitsmith.server.dialects.openai.completions import CompletionsExchange
from logitsmith.server.reader import Json, Reader


class _TracedExchange(ChoicesExchange):
    """Asks the backend for its trace, and adds that to the chunks."""

    def __init__(self, reader: Reader, body: Json) -> None:
        super().__init__(reader, body)
        self._backend = reader.backend

    def _adjusted(self, request: Request) -> Request:
        return request._replace(trace=True)

    def _chunk_for(self, delta: Delta) -> Json | None:
        chunk = super()._chunk_for(delta)
        if not delta.trace:
            return chunk
        if chunk is None:  # a step is sent even while its text is held
            chunk = self._chunk(delta.choice, self._of_delta(delta))
        chunk["trace"] = [_traced(step, self._backend) for step in delta.trace]
        return chunk


class TracedChat(_TracedExchange, ChatExchange):
    """A chat completion with its trace."""


class TracedCompletions(_TracedExchange, CompletionsExchange):
    """A raw completion with its trace."""


def _traced(step: Step, backend: Backend) -> Json:
    vocabulary = step.vocabulary or backend.vocabulary
    return {
        "undone": [_undone(undone) for undone in step.undone],
        "thinned": [{"id": own.id, "cause": _cause(entry)} for own, entry in step.thinned.values()],
        "required": [{"start": match.start, "end": match.end} for match in step.required],
        "is_changed": step.is_changed,
        "is_dictated": step.is_dictated,
        "in_call": step.in_call,
        "token": step.token,
        "text": step.text,
        "in_thought": step.in_thought,
        "is_marker": step.is_marker,
        "ends": step.token in vocabulary.end_ids,
        "odds": [
            odds._asdict() | {"bytes": list(vocabulary.pieces[odds.id])} for odds in step.odds
        ],
    }


def _undone(undone: Undone) -> Json:
    cause = undone.cause and _cause(undone.cause)
    return {"text": undone.text, "is_cut": undone.is_cut, "cause": cause}


def _cause(entry: Entry) -> Json:
    if not is_visible(entry):
        return {"effect": "server"}
    return {"effect": entry.effect.kind, "text": entry.text, "keep": entry.effect.keep}
