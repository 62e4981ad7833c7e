"""OpenAI's Responses API: a reply as a list of items, whole or as the events that build them."""

import json
import secrets
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, count
from typing import Any

from logitsmith.api.replies import Delta, Extras, Reply, ToolCall
from logitsmith.backends.backend import Relayed, Request
from logitsmith.chat.fields import CHAT_FIELDS, validated
from logitsmith.errors import LogitsmithError, UpstreamError
from logitsmith.server.dialects.openai import responses_input, responses_native
from logitsmith.server.dialects.openai.choices import StreamFields, with_alternatives
from logitsmith.server.dialects.openai.conventions import error_body
from logitsmith.server.dialects.openai.relayed import read_response
from logitsmith.server.dialects.openai.responses_input import ResponseFields
from logitsmith.server.dialects.openai.responses_stored import from_last_try, keep_to_policy
from logitsmith.server.dialects.openai.responses_tools import Toolbox
from logitsmith.server.dialects.openai.usage import in_responses, usage_of
from logitsmith.server.dialects.signatures import sealed
from logitsmith.server.exchange import Exchange
from logitsmith.server.reader import GENERATION, Json, Reader, Relayable, extension

_WHY_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}
_TEXT_OF_CALL = {"function_call": "arguments", "custom_tool_call": "input"}


@dataclass(slots=True)
class _TextItem:
    """A thought or a message that is being written."""

    is_thought: bool
    index: int  # in the response's output
    id: str
    about: Mapping[str, Any] = field(default_factory=dict)  # an upstream's further fields
    texts: list[str] = field(default_factory=list)
    logprobs: list[Json] = field(default_factory=list)
    annotations: list[Any] = field(default_factory=list)
    has_part: bool = False  # whether its text part has been announced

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
            "annotations": [*self.annotations],
            "logprobs": [*self.logprobs],
        }

    def item(self, status: str, content: list[Json]) -> Json:
        item = {**self.about, "id": self.id, "status": status, "content": content}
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

    def __init__(self, reader: Reader, body: Json, is_native: bool | None = None) -> None:
        """`is_native` says whether it goes upstream in this dialect, if that is known already."""
        if is_native is None:
            is_native = reader.is_native(responses_native.PATH, body)
        self._is_native = is_native
        self._stored = reader.stored_responses
        self._toolbox = Toolbox([], [])
        if self._is_native:
            request = responses_native.request_of(reader, from_last_try(reader, body), self.known)
            own = {name: body[name] for name in body.keys() & responses_native.ECHOED}
        else:
            request, own = self._translated(reader, body)
        with responses_input.NAMES.in_errors():
            super().__init__(reader, request)
        self._head: Json = {
            "id": _new_id("resp"),
            "object": "response",
            "created_at": int(time.time()),
            "model": self._model,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            **own,
        }
        self._extras = Extras()  # of the last message, from an upstream's chat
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

    def response_id(self) -> str:
        return str(self._head["id"])

    def last_events(self, error: LogitsmithError | None) -> list[Json | bytes]:
        """OpenAI's client raises at an event with an `error`. Others wait for the failure."""
        if error is None:
            return []
        body = error_body(error)
        failed = self._response("failed", error={"code": _code_of(error), "message": str(error)})
        events = [
            *self._begin(),
            body["error"] | body | {"type": "error"},
            {"type": "response.failed", "response": failed},
        ]
        return [self._numbered(event) for event in events]

    def keep_alive_events(self) -> list[Json]:
        """Codex's idle timer counts events, and not comments."""
        in_progress = {"type": "response.in_progress", "response": self._response("in_progress")}
        return [self._numbered(event) for event in [*self._begin()] or [in_progress]]

    def _translated(self, reader: Reader, body: Json) -> tuple[Request, Json]:
        """Returns the chat request that means the same, and the fields that a response repeats."""
        responses_input.refuse_stored(body)
        body = body | {"background": None}  # it is false by now, which asks for nothing
        if body.get("n") == 1:
            body["n"] = None
        fields, notices = reader.fields(body, self.known)
        own = validated(ResponseFields, fields)
        streaming = validated(StreamFields, fields)
        toolbox = Toolbox(fields.get("tools"), fields.get("input"))
        self._toolbox = toolbox
        messages = responses_input.messages_of(fields, own, toolbox)
        chat_fields = responses_input.chat_fields_of(fields, own, toolbox)
        notices += [*own.unused(), *toolbox.notices()]
        with responses_input.NAMES.in_errors():
            request = reader.request([reader.chat(messages, chat_fields)], chat_fields, notices)
        options = request.options
        repeated = {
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
            reader.check_echo(repeated[name], name)
        return request._replace(stream=streaming.stream), repeated

    def _numbered(self, event: Json) -> Json:
        return event | {"sequence_number": next(self._numbers)}

    def _events(self, delta: Delta) -> Iterator[Json]:
        if delta.extras and self._is_native:
            self._update_head(delta.extras.response)
        if self._is_native and not _has_output(delta):
            return  # until there is some, a later try can still give the response its id
        yield from self._begin()
        if delta.text or (delta.logprobs and delta.part == "answer"):
            yield from self._write(delta)
        if delta.item:
            yield from self._item(delta.item)
        if delta.extras:
            yield from self._annotate(delta.extras)
        if delta.calls:
            yield from self._calls([call for _, call in delta.calls])
        if reply := delta.reply:
            self.replies[0] = reply
            yield from self._finish(reply)

    def _update_head(self, fields: Mapping[str, Any]) -> None:
        """Takes what a try says of itself. OpenAI's client raises if a stream's id changes."""
        told_id = self._head["id"]
        self._head |= fields
        if self.is_streamed and self._has_begun and "id" in fields:
            if self._stored.last_try_of(str(told_id)) != fields["id"]:
                self._stored.add_later_try(str(told_id), str(fields["id"]))
            self._head["id"] = told_id

    def _begin(self) -> Iterator[Json]:
        if not self._has_begun:
            self._has_begun = True
            for kind in ("created", "in_progress"):
                yield {"type": f"response.{kind}", "response": self._response("in_progress")}

    def _write(self, delta: Delta) -> Iterator[Json]:
        """Adds text to the open item, or to a new one if it belongs to another part."""
        is_thought = delta.part == "reasoning"
        if self._open is None or self._open.is_thought != is_thought:
            yield from self._begin_item(is_thought, {})
        item = self._open
        assert item is not None
        if not item.has_part:
            item.has_part = True
            yield item.event("content_part.added", part=item.part())
        item.texts.append(delta.text)
        if is_thought:
            yield item.event("reasoning_text.delta", delta=delta.text)
        else:
            logprobs = with_alternatives(delta.logprobs)
            item.logprobs += logprobs
            yield item.event("output_text.delta", delta=delta.text, logprobs=logprobs)

    def _begin_item(self, is_thought: bool, about: Mapping[str, Any]) -> Iterator[Json]:
        yield from self._close()
        item_id = about.get("id") or _new_id("rs" if is_thought else "msg")
        self._open = _TextItem(is_thought, len(self._output), item_id, about)
        yield self._about_item("added", self._open.item("in_progress", []))

    def _item(self, item: Mapping[str, Any]) -> Iterator[Json]:
        """Takes one of an upstream's. A message with no content is one whose text follows."""
        if item.get("type") == "message" and "content" not in item:
            yield from self._begin_item(False, item)
            return
        yield from self._close()
        if item.get("type") != "reasoning":
            yield self._about_item("added", dict(item))
        else:
            yield self._about_item("added", {**item, "summary": []})
            yield from self._summary_events(item)
        yield self._done(dict(item))

    def _summary_events(self, thought: Mapping[str, Any]) -> Iterator[Json]:
        kind = "response.reasoning_summary"
        for number, part in enumerate(thought.get("summary") or ()):
            text = part.get("text", "")
            place = {"item_id": thought.get("id"), "output_index": len(self._output)}
            place["summary_index"] = number
            yield {"type": f"{kind}_part.added", **place, "part": part | {"text": ""}}
            yield {"type": f"{kind}_text.delta", **place, "delta": text}
            yield {"type": f"{kind}_text.done", **place, "text": text}
            yield {"type": f"{kind}_part.done", **place, "part": part}

    def _annotate(self, extras: Extras) -> Iterator[Json]:
        """Gives the message that has just been written its annotations, or its refusal."""
        fields = dict(extras.message)
        annotations = fields.pop("annotations", None)
        refusal = fields.pop("refusal", None)
        self._extras = Extras(fields)
        if not (annotations or refusal):
            return
        if self._open is None or self._open.is_thought:
            yield from self._begin_item(False, {})
        item = self._open
        assert item is not None
        if not (item.has_part and isinstance(annotations, list)):
            annotations = []
        for number, annotation in enumerate(annotations):
            item.annotations.append(_flat(annotation))
            details = {"annotation_index": number, "annotation": item.annotations[-1]}
            yield item.event("output_text.annotation.added", **details)
        if refusal:
            yield from self._close(refusal=refusal)

    def _close(self, status: str = "completed", refusal: str = "") -> Iterator[Json]:
        """Ends the open item, if there is one."""
        item = self._open
        if item is None:
            return
        if not (item.has_part or refusal):
            yield from self._write(Delta(0, "", []))
        self._open = None
        parts = []
        if item.has_part:
            part = item.part()
            parts.append(part)
            if item.is_thought:
                yield item.event("reasoning_text.done", text=part["text"])
            else:
                yield item.event("output_text.done", text=part["text"], logprobs=item.logprobs)
            yield item.event("content_part.done", part=part)
        if refusal:
            part = {"type": "refusal", "refusal": refusal}
            place = {"content_index": len(parts)}
            parts.append(part)
            yield item.event("content_part.added", **place, part=part | {"refusal": ""})
            yield item.event("refusal.delta", **place, delta=refusal)
            yield item.event("refusal.done", **place, refusal=refusal)
            yield item.event("content_part.done", **place, part=part)
        yield self._done(item.item(status, parts))

    def _calls(self, calls: list[ToolCall]) -> Iterator[Json]:
        yield from self._close()
        if self._is_native:
            items = list(map(_native_call, calls))
        else:
            items = list(map(self._toolbox.item_of, calls))
            if signatures := sealed(self._extras.message, calls):
                thought = {"type": "reasoning", "id": _new_id("rs"), "summary": []}
                yield from self._item(thought | {"encrypted_content": signatures})
        for item in items:
            yield from self._call(item if self._is_native else item | {"id": _new_id("fc")})

    def _call(self, item: Json) -> Iterator[Json]:
        """A call arrives whole, so its text is one delta."""
        name = _TEXT_OF_CALL.get(item["type"])
        if name is None:
            yield from self._item(item)
            return
        place = {"item_id": item.get("id", item["call_id"]), "output_index": len(self._output)}
        kind = f"response.{item['type']}_{name}"
        yield self._about_item("added", item | {name: "", "status": "in_progress"})
        yield {"type": f"{kind}.delta", **place, "delta": item[name]}
        yield {"type": f"{kind}.done", **place, "name": item["name"], name: item[name]}
        yield self._done(item | {"status": "completed"})

    def _finish(self, reply: Reply) -> Iterator[Json]:
        why = _WHY_INCOMPLETE.get(reply.finish_reason)
        status = "incomplete" if why else "completed"
        if not (reply.text or reply.tool_calls or "refusal" in reply.extra):
            yield from self._write(Delta(0, "", []))  # clients look for a message
        yield from self._close(status)
        usage = in_responses(usage_of(self.job, [reply]))
        details = {"reason": why} if why else None
        response = self._response(status, incomplete_details=details, usage=usage)
        response |= extension(map(responses_input.NAMES.in_notice, reply.warnings), reply)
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


def open_responses(reader: Reader, body: Json) -> ResponsesExchange | Relayed:
    """Under no rule, a request that an upstream takes in this dialect goes on as it is."""
    is_native = reader.is_native(responses_native.PATH, body)
    if is_native:
        responses_native.refuse_background(body)
        sent = from_last_try(reader, body)
        keep_to_policy(reader, sent)
        known = (*ResponsesExchange.known, *responses_native.ECHOED)
        if relayed := reader.relayed(responses_native.PATH, sent, Relayable(known, read_response)):
            return relayed
    return ResponsesExchange(reader, body, is_native)


def _has_output(delta: Delta) -> bool:
    has_fields = delta.extras and delta.extras.message
    return bool(delta.text or delta.reply or delta.item or delta.calls or has_fields)


def _native_call(call: ToolCall) -> Json:
    """Returns a call as the item that it came as."""
    name = _TEXT_OF_CALL.get(call.extra["type"])
    if name is None:
        return {**json.loads(call.arguments), **call.extra}
    return {**call.extra, "call_id": call.id, "name": call.name, name: call.arguments}


def _flat(annotation: object) -> object:
    """A chat has an annotation's details one level down, under its type."""
    match annotation:
        case {"type": str(kind), **rest} if isinstance(details := rest.get(kind), dict):
            return {"type": kind, **details}
    return annotation


def _code_of(error: LogitsmithError) -> str:
    """Codex chooses how to recover by a failed response's code."""
    if not isinstance(error, UpstreamError):
        return "server_error"
    if error.code and not error.code.startswith("upstream_"):
        return error.code
    return "rate_limit_exceeded" if error.status == 429 else "server_error"


def _new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(12)}"
