"""A reply of `/api/chat` or `/api/generate`: one object, or one on each line."""

import time
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime

from logitsmith.api.replies import Delta, Logprob, Reply
from logitsmith.backends.backend import Request
from logitsmith.errors import LogitsmithError
from logitsmith.server.dialects.calls import ObjectCalls
from logitsmith.server.dialects.documents import as_text
from logitsmith.server.dialects.ollama.conventions import error_body
from logitsmith.server.dialects.ollama.requests import NAMES
from logitsmith.server.dialects.openai.choices import with_alternatives
from logitsmith.server.dialects.openai.usage import usage_of
from logitsmith.server.exchange import Exchange
from logitsmith.server.reader import Json, Reader, extension


class LinesExchange(Exchange):
    """A subclass says where a line has its texts."""

    def __init__(self, reader: Reader, request: Request) -> None:
        self._began = time.monotonic()
        with NAMES.in_errors():
            super().__init__(reader, request)
        self._calls = ObjectCalls()

    @staticmethod
    @abstractmethod
    def texts(answer: str = "", thought: str = "", calls: Sequence[Json] = ()) -> Json:
        """Returns the fields of a line that have these."""

    def whole(self, deltas: Iterable[Delta]) -> Json:
        calls = []
        logprobs = []
        for delta in deltas:
            calls += self._calls_in(delta)
            logprobs += delta.logprobs
            if delta.reply:
                self.replies[0] = delta.reply
        reply = self.replies[0]
        texts = self.texts(reply.text, reply.reasoning, calls)
        return self._line(texts, logprobs) | self._ending(reply)

    def events(self, delta: Delta) -> Iterator[Json]:
        calls = self._calls_in(delta)
        if delta.text or delta.logprobs or calls:
            answer = delta.text if delta.part == "answer" else ""
            thought = delta.text if delta.part == "reasoning" else ""
            yield self._line(self.texts(answer, thought, calls), delta.logprobs)
        if reply := delta.reply:
            self.replies[0] = reply
            yield self._line(self.texts()) | self._ending(reply)

    def last_events(self, error: LogitsmithError | None) -> list[Json | bytes]:
        return [error_body(error)] if error else []

    def keep_alive_events(self) -> list[Json]:
        return [self._line(self.texts())]

    def _calls_in(self, delta: Delta) -> list[Json]:
        first = self._calls.count
        return [
            {"id": call.id, "function": {"index": index, "name": call.name, "arguments": given}}
            for index, (call, given) in enumerate(self._calls.take(delta), first)
        ]

    def _line(self, texts: Json, logprobs: Sequence[Logprob] = ()) -> Json:
        line = {"model": self._model, "created_at": timestamp(), **texts, "done": False}
        return line | {"logprobs": with_alternatives([*logprobs])} if logprobs else line

    def _ending(self, reply: Reply) -> Json:
        now = time.monotonic()
        first_token_at = self.job.first_logits_at or self._began
        usage = usage_of(self.job, [reply])
        ending = {
            "done": True,
            "done_reason": "stop" if reply.finish_reason == "tool_calls" else reply.finish_reason,
            "total_duration": _nanoseconds(now - self._began),
            "load_duration": 0,
            "prompt_eval_count": usage["prompt_tokens"],
            "prompt_eval_duration": _nanoseconds(first_token_at - self._began),
            "eval_count": usage["completion_tokens"],
            "eval_duration": _nanoseconds(now - first_token_at),
        }
        if refusal := as_text(reply.extra.get("refusal")):
            ending |= {"done_reason": "content_filter", "refusal": refusal}
        warnings = map(NAMES.in_notice, [*reply.warnings, *self._calls.notices])
        return ending | extension(warnings, reply)


class ChatLines(LinesExchange):
    """`/api/chat`."""

    @staticmethod
    def texts(answer: str = "", thought: str = "", calls: Sequence[Json] = ()) -> Json:
        message: Json = {"role": "assistant", "content": answer}
        if thought:
            message["thinking"] = thought
        if calls:
            message["tool_calls"] = calls
        return {"message": message}


class GenerateLines(LinesExchange):
    """`/api/generate`. It never returns `context`, whose tokens no rule has judged."""

    @staticmethod
    def texts(answer: str = "", thought: str = "", calls: Sequence[Json] = ()) -> Json:
        return {"response": answer, "thinking": thought} if thought else {"response": answer}


def timestamp(seconds: float | None = None) -> str:
    """Returns a time, by default the present one, as Ollama writes it."""
    moment = datetime.fromtimestamp(time.time() if seconds is None else seconds, UTC)
    return moment.isoformat().replace("+00:00", "Z")


def _nanoseconds(seconds: float) -> int:
    """It is never 0, since clients divide by it."""
    return max(round(seconds * 1e9), 1)
