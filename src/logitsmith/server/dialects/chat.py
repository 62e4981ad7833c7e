"""OpenAI's chat completions."""

from collections.abc import Iterator, Sequence

from logitsmith.backends.backend import Chat
from logitsmith.decoding.reply import Delta, Logprob, Reply
from logitsmith.pacing import paced
from logitsmith.server.dialects.openai import OpenAIDialect, number
from logitsmith.server.reader import GENERATION, Json, Reader

_FIELD_OF_PART = {"answer": "content"}


class ChatDialect(OpenAIDialect):
    """`/v1/chat/completions`."""

    known = ("messages", *(name for name in GENERATION if name != "echo"))
    id_prefix, objects = "chatcmpl", ("chat.completion", "chat.completion.chunk")

    def __init__(self, reader: Reader, body: Json, *, trace: bool = False) -> None:
        # Some clients send every field of a completion. Only a true `echo` is refused.
        super().__init__(
            reader, body | {"echo": None} if body.get("echo") is False else body, trace=trace
        )
        self._begun: set[int] = set()

    def events(self, delta: Delta) -> Iterator[Json]:
        if delta.choice not in self._begun:
            self._begun.add(delta.choice)
            yield self._chunk(delta.choice, {"delta": {"role": "assistant", "content": ""}})
        yield from super().events(delta)

    def _read(self, fields: Json) -> tuple[list[Chat], Json]:
        return [Chat(fields.get("messages"))], fields

    def _of_reply(self, reply: Reply) -> Json:
        return {"message": {"role": "assistant", "content": reply.text, "refusal": None}}

    def _of_delta(self, delta: Delta | None) -> Json:
        return {"delta": {_FIELD_OF_PART[delta.part]: delta.text} if delta else {}}

    def _logprobs(self, scores: Sequence[Logprob]) -> Json:
        content = [_entry(s) | {"top_logprobs": [*map(_entry, s.top)]} for s in paced(scores, 16)]
        return {"content": content, "refusal": None}


def _entry(score: Logprob) -> Json:
    return {"token": score.text, "logprob": number(score), "bytes": list(score.bytes)}
