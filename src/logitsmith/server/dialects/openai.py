"""What OpenAI's two formats, chat and completions, have in common."""

import secrets
import time
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from pydantic import BaseModel

from logitsmith.api.parts import Part
from logitsmith.api.replies import Delta, Logprob, Reply
from logitsmith.backends.backend import Chat, Completion
from logitsmith.chat.fields import validated
from logitsmith.errors import LogitsmithError
from logitsmith.pacing import paced
from logitsmith.server.dialects.dialect import Dialect
from logitsmith.server.http.errors import error_body
from logitsmith.server.playground.trace import Trace
from logitsmith.server.reader import Json, Reader, extension

_IMPOSSIBLE = -9999.0  # OpenAI's stand-in for -inf

Scores = dict[Part, list[Logprob]]


class StreamOptions(BaseModel):
    """OpenAI's field of that name."""

    include_usage: bool | None = None


class Delivery(BaseModel):
    """The fields that say how the reply is sent."""

    stream: bool = False
    stream_options: StreamOptions = StreamOptions()


class OpenAIDialect(Dialect):
    """A `Dialect` with `choices` and `usage`. A subclass says what a choice looks like."""

    known: tuple[str, ...]  # the fields that it reads
    id_prefix: str
    objects: tuple[str, str]  # the value of `object` in a whole response, and in a chunk

    def __init__(self, reader: Reader, body: Json, *, trace: bool = False) -> None:
        fields, notices = reader.fields(body, self.known)
        delivery = validated(Delivery, fields)
        prompts, fields = self._read(reader, fields)
        request = reader.request(prompts, fields, notices)
        super().__init__(
            reader,
            request._replace(
                stream=delivery.stream, observers=[Trace] if trace else [], wants_odds=trace
            ),
        )
        self._with_logprobs = request.options.alternatives is not None
        self._with_usage = bool(delivery.stream_options.include_usage)
        self._choices = request.options.n * len(prompts)
        self._backend = reader.backend
        self._head = {
            "id": f"{self.id_prefix}-{secrets.token_hex(12)}",
            "object": self.objects[delivery.stream],
            "created": int(time.time()),
            "model": self._model,
        }

    def whole(self, deltas: Iterable[Delta]) -> Json:
        scores: dict[int, Scores] = defaultdict(dict)
        for delta in deltas:
            scores[delta.choice].setdefault(delta.part, []).extend(delta.logprobs)
            if reply := delta.reply:  # its logprobs have those of an echoed prompt too
                self.replies[delta.choice] = reply
                scores[delta.choice]["answer"] = reply.logprobs or []
        choices = [
            self._choice(index, self._of_reply(reply), scores[index], reply.finish_reason)
            for index, reply in sorted(self.replies.items())
        ]
        return {**self._head, "choices": choices, "usage": self._usage(), **self._extension()}

    def events(self, delta: Delta) -> Iterator[Json]:
        if delta.text or delta.logprobs or delta.calls or delta.notes:
            scores = {delta.part: delta.logprobs} if delta.logprobs else None
            chunk = self._chunk(delta.choice, self._of_delta(delta), scores)
            if delta.notes:
                chunk["trace"] = delta.notes
            yield chunk
        if reply := delta.reply:
            self.replies[delta.choice] = reply
            chunk = self._chunk(delta.choice, self._of_delta(None), reason=reply.finish_reason)
            is_last = len(self.replies) == self._choices
            yield chunk | self._extension() if is_last else chunk
            if is_last and self._with_usage:
                yield {**self._head, "choices": [], "usage": self._usage()}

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
    def _logprobs(self, scores: Scores) -> Json: ...

    def _chunk(
        self, index: int, content: Json, scores: Scores | None = None, reason: str | None = None
    ) -> Json:
        chunk = self._head | {"choices": [self._choice(index, content, scores, reason)]}
        return chunk | {"usage": None} if self._with_usage else chunk

    def _choice(self, index: int, content: Json, scores: Scores | None, reason: str | None) -> Json:
        logprobs = self._logprobs(scores) if self._with_logprobs and scores is not None else None
        return {"index": index, **content, "logprobs": logprobs, "finish_reason": reason}

    def _usage(self) -> Json:
        job, replies = self.job, self.replies.values()
        written = sum(reply.completion_tokens for reply in replies)
        thought = sum(reply.reasoning_tokens for reply in replies)
        return {
            "prompt_tokens": job.prompt_tokens,
            "completion_tokens": written,
            "total_tokens": job.prompt_tokens + written,
            "prompt_tokens_details": {"cached_tokens": job.cached_tokens},
            "completion_tokens_details": {"reasoning_tokens": thought},
        }

    def _extension(self) -> Json:
        replies = self.replies.values()
        notices = (notice for reply in replies for notice in reply.warnings)
        return extension(notices, *replies)


def number(score: Logprob) -> float | None:
    """Returns a logprob as JSON can carry it."""
    return None if score.logprob is None else max(score.logprob, _IMPOSSIBLE)


def token_entry(score: Logprob) -> Json:
    """Returns a token with its logprob, as every format but completions writes it."""
    return {"token": score.text, "logprob": number(score), "bytes": list(score.bytes)}


def with_alternatives(scores: list[Logprob]) -> list[Json]:
    """Returns such an entry for each token, with those of the likeliest tokens at its position."""
    return [
        token_entry(s) | {"top_logprobs": [*map(token_entry, s.top)]} for s in paced(scores, 16)
    ]
