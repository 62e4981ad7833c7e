"""OpenAI's Responses API: a reply as a list of items, whole or as the events that build them."""

import secrets
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, count

from logitsmith.api.replies import Delta, Reply, ToolCall
from logitsmith.chat.fields import CHAT_FIELDS, validated
from logitsmith.errors import LogitsmithError
from logitsmith.server.dialects.openai import responses_input
from logitsmith.server.dialects.openai.choices import StreamFields, with_alternatives
from logitsmith.server.dialects.openai.conventions import error_body
from logitsmith.server.dialects.openai.responses_input import ResponseFields
from logitsmith.server.exchange import Exchange
from logitsmith.server.reader import GENERATION, Json, Reader, extension

_WHY_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}


@dataclass(slots=True)
class _TextItem:
    """A thought or a message that is being written."""

    is_thought: bool
    index: int  # in the response's output
    id: str
    texts: list[str] = field(default_factory=list)
    logprobs: list[Json] = field(default_factory=list)

    def event(self, kind: str, **details: object) -> Json:
        """Returns an event about its text."""
        place = {"item_id": self.id, "output_index": self.index, "content_index": 0}
        return {"type": f"response.{kind}", **place, **details}

    def part(self) -> Json:
        """Returns its one content part, as far as it has come."""
        text = "".join(self.texts)
        if self.is_thought:
            return {"type": "reasoning_text", "text": text}
        return {
            "type": "output_text",
            "text": text,
            "annotations": [],
            "logprobs": [*self.logprobs],
        }

    def item(self, status: str, content: list[Json]) -> Json:
        item = {"id": self.id, "status": status, "content": content}
        if self.is_thought:
            return item | {"type": "reasoning", "summary": []}
        return item | {"type": "message", "role": "assistant"}


class ResponsesExchange(Exchange):
    """`/v1/responses`. The whole response is the one that the last event carries."""

    known = (
        "input",
        *ResponseFields.model_fields,
        *CHAT_FIELDS,
        *(name for name in GENERATION if name not in ("echo", "n")),
    )

    def __init__(self, reader: Reader, body: Json) -> None:
        responses_input.refuse_stored(body)
        body = body | {"background": None}  # it is false by now, which asks for nothing
        if body.get("n") == 1:
            body["n"] = None
        fields, notices = reader.fields(body, self.known)
        own = validated(ResponseFields, fields)
        streaming = validated(StreamFields, fields)
        messages = responses_input.messages_of(fields, own)
        chat_fields = responses_input.chat_fields_of(fields, own)
        with responses_input.own_names():
            chat = reader.chat(messages, chat_fields)
            request = reader.request([chat], chat_fields, [*notices, *own.unused()])
            super().__init__(reader, request._replace(stream=streaming.stream))
        options = request.options
        self._head = {
            "id": _new_id("resp"),
            "object": "response",
            "created_at": int(time.time()),
            "model": self._model,
            "instructions": own.instructions,
            "max_output_tokens": None if options.max_tokens == -1 else options.max_tokens,
            "metadata": own.metadata,
            "parallel_tool_calls": fields.get("parallel_tool_calls", True),
            "previous_response_id": None,
            "reasoning": {"effort": chat_fields.get("reasoning_effort"), "summary": None},
            "store": False,
            "temperature": options.temperature,
            "text": {"format": own.text.format or {"type": "text"}},
            "tool_choice": fields.get("tool_choice", "auto"),
            "tools": fields.get("tools", []),
            "top_p": options.top_p,
            "truncation": "disabled",
        }
        for name in ("text", "tool_choice", "tools"):  # they are sent back as they came
            reader.check_echo(self._head[name], name)
        self._output: list[Json] = []  # the items that are done
        self._open: _TextItem | None = None
        self._has_begun = False
        self._numbers = count()

    def whole(self, deltas: Iterable[Delta]) -> Json:
        *_, last = chain.from_iterable(map(self._events, deltas))
        response: Json = last["response"]
        return response

    def events(self, delta: Delta) -> Iterator[Json]:
        return map(self._numbered, self._events(delta))

    def last_events(self, error: LogitsmithError | None) -> list[Json | bytes]:
        """OpenAI's client raises at an event with an `error`. Others wait for the failure."""
        if error is None:
            return []
        body = error_body(error)
        failed = self._response("failed", error={"code": "server_error", "message": str(error)})
        events = [
            *self._begin(),
            body["error"] | body | {"type": "error"},
            {"type": "response.failed", "response": failed},
        ]
        return [self._numbered(event) for event in events]

    def _numbered(self, event: Json) -> Json:
        return event | {"sequence_number": next(self._numbers)}

    def _events(self, delta: Delta) -> Iterator[Json]:
        yield from self._begin()
        if delta.text or (delta.logprobs and delta.part == "answer"):
            yield from self._write(delta)
        for _, call in delta.calls:
            yield from self._close()
            yield from self._call(call)
        if reply := delta.reply:
            self.replies[0] = reply
            yield from self._finish(reply)

    def _begin(self) -> Iterator[Json]:
        if not self._has_begun:
            self._has_begun = True
            for kind in ("created", "in_progress"):
                yield {"type": f"response.{kind}", "response": self._response("in_progress")}

    def _write(self, delta: Delta) -> Iterator[Json]:
        """Adds text to the open item, or to a new one if it belongs to another part."""
        is_thought = delta.part == "reasoning"
        item = self._open
        if item is None or item.is_thought != is_thought:
            yield from self._close()
            item_id = _new_id("rs" if is_thought else "msg")
            item = _TextItem(is_thought, len(self._output), item_id)
            self._open = item
            yield self._about_item("added", item.item("in_progress", []))
            yield item.event("content_part.added", part=item.part())
        item.texts.append(delta.text)
        if is_thought:
            yield item.event("reasoning_text.delta", delta=delta.text)
        else:
            logprobs = with_alternatives(delta.logprobs)
            item.logprobs += logprobs
            yield item.event("output_text.delta", delta=delta.text, logprobs=logprobs)

    def _close(self, status: str = "completed") -> Iterator[Json]:
        """Ends the open item, if there is one."""
        item = self._open
        if item is None:
            return
        self._open = None
        part = item.part()
        if item.is_thought:
            yield item.event("reasoning_text.done", text=part["text"])
        else:
            yield item.event("output_text.done", text=part["text"], logprobs=item.logprobs)
        yield item.event("content_part.done", part=part)
        yield self._done(item.item(status, [part]))

    def _call(self, call: ToolCall) -> Iterator[Json]:
        """A call arrives whole, so its arguments are one delta."""
        item = {"type": "function_call", "id": _new_id("fc"), "call_id": call.id, "name": call.name}
        place = {"item_id": item["id"], "output_index": len(self._output)}
        kind = "response.function_call_arguments"
        yield self._about_item("added", item | {"arguments": "", "status": "in_progress"})
        yield {"type": f"{kind}.delta", **place, "delta": call.arguments}
        yield {"type": f"{kind}.done", **place, "name": call.name, "arguments": call.arguments}
        yield self._done(item | {"arguments": call.arguments, "status": "completed"})

    def _finish(self, reply: Reply) -> Iterator[Json]:
        why = _WHY_INCOMPLETE.get(reply.finish_reason)
        status = "incomplete" if why else "completed"
        if not (reply.text or reply.tool_calls):  # clients look for a message
            yield from self._write(Delta(0, "", []))
        yield from self._close(status)
        job = self.job
        written = reply.completion_tokens
        usage = {
            "input_tokens": job.prompt_tokens,
            "input_tokens_details": {"cached_tokens": job.cached_tokens, "cache_write_tokens": 0},
            "output_tokens": written,
            "output_tokens_details": {"reasoning_tokens": reply.reasoning_tokens},
            "total_tokens": job.prompt_tokens + written,
        }
        details = {"reason": why} if why else None
        response = self._response(status, incomplete_details=details, usage=usage)
        response |= extension(map(responses_input.renamed, reply.warnings), reply)
        yield {"type": f"response.{status}", "response": response}

    def _about_item(self, kind: str, item: Json) -> Json:
        index = len(self._output)
        return {"type": f"response.output_item.{kind}", "output_index": index, "item": item}

    def _done(self, item: Json) -> Json:
        event = self._about_item("done", item)
        self._output.append(item)
        return event

    def _response(self, status: str, **ending: object) -> Json:
        unknown_yet = {"error": None, "incomplete_details": None, "usage": None}
        return {**self._head, "status": status, "output": [*self._output], **unknown_yet, **ending}


def _new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(12)}"
