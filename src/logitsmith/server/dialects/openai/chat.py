"""OpenAI's chat completions."""

from collections.abc import Iterator

from logitsmith.api.messages import call_as_json, parse_messages
from logitsmith.api.replies import Delta, Reply
from logitsmith.backends.backend import Chat
from logitsmith.chat.fields import CHAT_FIELDS
from logitsmith.server.dialects.openai.choices import ChoicesExchange, Scores, with_alternatives
from logitsmith.server.reader import GENERATION, Json, Reader

_FIELD_OF_PART = {"reasoning": "reasoning_content", "answer": "content", "tools": "tool_calls"}


class ChatExchange(ChoicesExchange):
    """`/v1/chat/completions`."""

    known = ("messages", *CHAT_FIELDS, *(name for name in GENERATION if name != "echo"))
    id_prefix = "chatcmpl"
    whole_object = "chat.completion"
    chunk_object = "chat.completion.chunk"

    def __init__(self, reader: Reader, body: Json) -> None:
        # Some clients send every field of a completion. Only a true `echo` is refused.
        if body.get("echo") is False:
            body = body | {"echo": None}
        super().__init__(reader, body)
        self._begun: set[int] = set()  # the choices whose role has been sent

    def events(self, delta: Delta) -> Iterator[Json]:
        if delta.choice not in self._begun:
            self._begun.add(delta.choice)
            yield self._chunk(delta.choice, {"delta": {"role": "assistant", "content": ""}})
        yield from super().events(delta)

    def text_event(self, delta: Delta) -> Json | None:
        return super().text_event(delta) if delta.choice in self._begun else None

    def _read(self, reader: Reader, fields: Json) -> tuple[list[Chat], Json]:
        return [reader.chat(parse_messages(fields.get("messages")), fields)], fields

    def _of_reply(self, reply: Reply) -> Json:
        message: Json = {"role": "assistant", "content": reply.text, "refusal": None}
        if reply.reasoning:
            message |= self._thought(reply.reasoning)
        if "refusal" in reply.extra:
            message["content"] = reply.text or None
        if reply.tool_calls:
            message["content"] = reply.text or None
            message["tool_calls"] = list(map(call_as_json, reply.tool_calls))
        return {"message": {**message, **reply.extra}}

    def _of_delta(self, delta: Delta | None) -> Json:
        if delta is None:
            return {"delta": {}}
        if delta.extras:
            return {"delta": dict(delta.extras.message)}
        if delta.part == "reasoning":
            return {"delta": self._thought(delta.text)}
        if delta.part == "tools":
            calls = [{"index": index} | call_as_json(call) for index, call in delta.calls]
            return {"delta": {"tool_calls": calls} if calls else {}}
        return {"delta": {_FIELD_OF_PART[delta.part]: delta.text}}

    def _thought(self, text: str) -> Json:
        """An upstream's own clients look for a thought under that upstream's name for it."""
        return dict.fromkeys(("reasoning_content", self.job.thought_field), text)

    def _logprobs(self, by_part: Scores) -> Json:
        lists = {_FIELD_OF_PART[part]: with_alternatives(some) for part, some in by_part.items()}
        return {"content": [], "refusal": None} | lists
