"""What OpenAI's two routes with `choices`, chat and completions, have in common."""

import secrets
import time
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from pydantic import BaseModel

from logitsmith.api.parts import Part
from logitsmith.api.replies import Delta, Extras, Logprob, Reply
from logitsmith.backends.backend import Chat, Completion, Request
from logitsmith.chat.fields import validated
from logitsmith.errors import LogitsmithError
from logitsmith.pacing import paced
from logitsmith.server.dialects.openai.conventions import error_body
from logitsmith.server.dialects.openai.usage import usage_of
from logitsmith.server.exchange import Exchange
from logitsmith.server.reader import Json, Reader, extension

_IMPOSSIBLE = -9999.0  # OpenAI's stand-in for -inf

Scores = dict[Part, list[Logprob]]


class StreamOptions(BaseModel):
    """OpenAI's field of that name."""

    include_usage: bool | None = None


class StreamFields(BaseModel):
    """The fields that say how the reply is sent."""

    stream: bool = False
    stream_options: StreamOptions = StreamOptions()


class ChoicesExchange(Exchange):
    """An `Exchange` with `choices` and `usage`. A subclass says what a choice looks like."""

    known: tuple[str, ...]  # the fields that it reads
    id_prefix: str
    whole_object: str  # the value of `object` in a whole response
    chunk_object: str  # and in a chunk

    def __init__(self, reader: Reader, body: Json) -> None:
        fields, notices = reader.fields(body, self.known)
        streaming = validated(StreamFields, fields)
        prompts, fields = self._read(reader, fields)
        request = reader.request(prompts, fields, notices)._replace(stream=streaming.stream)
        super().__init__(reader, self._adjusted(request))
        self._with_logprobs = request.options.alternatives is not None
        self._with_usage = bool(streaming.stream_options.include_usage)
        self._choices = request.options.n * len(prompts)
        self._extras: dict[int, Extras] = defaultdict(Extras)  # an upstream's, by choice
        self._head = {
            "id": f"{self.id_prefix}-{secrets.token_hex(12)}",
            "object": self.chunk_object if streaming.stream else self.whole_object,
            "created": int(time.time()),
            "model": self._model,
        }

    def whole(self, deltas: Iterable[Delta]) -> Json:
        scores: dict[int, Scores] = defaultdict(dict)
        for delta in deltas:
            scores[delta.choice].setdefault(delta.part, []).extend(delta.logprobs)
            if delta.extras:
                self._extras[delta.choice] = delta.extras
            if reply := delta.reply:  # its logprobs have those of an echoed prompt too
                self.replies[delta.choice] = reply
                scores[delta.choice]["answer"] = reply.logprobs or []
        choices = [
            self._choice(index, self._of_reply(reply), scores[index], reply.finish_reason)
            for index, reply in sorted(self.replies.items())
        ]
        own = {**self._head, "choices": choices, "usage": self._usage(), **self._extension()}
        return {**self._extras[0].response, **own}

    def events(self, delta: Delta) -> Iterator[Json]:
        if delta.extras:
            self._extras[delta.choice] = delta.extras
        if chunk := self._chunk_for(delta):
            yield chunk
        if reply := delta.reply:
            self.replies[delta.choice] = reply
            chunk = self._chunk(delta.choice, self._of_delta(None), reason=reply.finish_reason)
            chunk = {**self._extras[delta.choice].response, **chunk}
            is_last = len(self.replies) == self._choices
            yield chunk | self._extension() if is_last else chunk
            if is_last and self._with_usage:
                yield {**self._head, "choices": [], "usage": self._usage()}

    def text_event(self, delta: Delta) -> Json | None:
        return self._chunk_for(delta)

    def response_id(self) -> str:
        return str(self._head["id"])

    def last_events(self, error: LogitsmithError | None) -> list[Json | bytes]:
        return [error_body(error) if error else b"[DONE]"]

    @abstractmethod
    def _read(self, reader: Reader, fields: Json) -> tuple[Sequence[Chat | Completion], Json]:
        """Returns the prompts, and the fields with this format's defaults."""

    @abstractmethod
    def _of_reply(self, reply: Reply) -> Json:
        """Returns the text of a whole choice."""

    @abstractmethod
    def _of_delta(self, delta: Delta | None) -> Json:
        """Returns the text of a chunk's choice. None is for the chunk that finishes it."""

    @abstractmethod
    def _logprobs(self, scores: Scores) -> Json:
        """Returns a choice's `logprobs`."""

    def _adjusted(self, request: Request) -> Request:
        """Returns what goes to the backend. A subclass may ask for more than the client did."""
        return request

    def _chunk_for(self, delta: Delta) -> Json | None:
        """Returns the chunk with what a delta adds to its choice, if it adds anything."""
        has_extras = delta.extras and delta.extras.message
        if not (delta.text or delta.logprobs or delta.calls or has_extras):
            return None
        scores = {delta.part: delta.logprobs} if delta.logprobs else None
        return self._chunk(delta.choice, self._of_delta(delta), scores)

    def _chunk(
        self, index: int, content: Json, scores: Scores | None = None, reason: str | None = None
    ) -> Json:
        chunk = self._head | {"choices": [self._choice(index, content, scores, reason)]}
        return chunk | {"usage": None} if self._with_usage else chunk

    def _choice(self, index: int, content: Json, scores: Scores | None, reason: str | None) -> Json:
        logprobs = self._logprobs(scores) if self._with_logprobs and scores is not None else None
        own = {"index": index, **content, "logprobs": logprobs, "finish_reason": reason}
        return {**self._extras[index].choice, **own} if reason else own

    def _usage(self) -> Json:
        return usage_of(self.job, self.replies.values())

    def _extension(self) -> Json:
        replies = self.replies.values()
        notices = (notice for reply in replies for notice in reply.warnings)
        return extension(notices, *replies)


def json_logprob(score: Logprob) -> float | None:
    """Returns a logprob as JSON can carry it."""
    return None if score.logprob is None else max(score.logprob, _IMPOSSIBLE)


def token_entry(score: Logprob) -> Json:
    """Returns a token with its logprob, as every format but completions writes it."""
    return {"token": score.text, "logprob": json_logprob(score), "bytes": list(score.bytes)}


def with_alternatives(scores: list[Logprob]) -> list[Json]:
    """Returns such an entry for each token, with those of the likeliest tokens at its position."""
    return [
        token_entry(score) | {"top_logprobs": list(map(token_entry, score.top))}
        for score in paced(scores, 16)
    ]
