"""Anthropic's `/v1/messages`: a reply as content blocks, whole or as events."""

import secrets
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from logitsmith.api import notices
from logitsmith.api.replies import Delta, Extras, Reply
from logitsmith.backends.backend import Request
from logitsmith.errors import LogitsmithError
from logitsmith.server.dialects.anthropic.blocks import Blocks, TextKind
from logitsmith.server.dialects.anthropic.conventions import error_body
from logitsmith.server.dialects.anthropic.requests import NAMES
from logitsmith.server.dialects.calls import ObjectCalls, parsed_arguments
from logitsmith.server.dialects.documents import as_text, objects_in
from logitsmith.server.dialects.openai.usage import usage_of
from logitsmith.server.dialects.signatures import sealed
from logitsmith.server.exchange import Exchange
from logitsmith.server.reader import Json, Reader, extension

_IDENTITY = ("id", "type", "role", "model")
_IN_DELTA = ("container", "stop_details")  # the last event has its other fields beside `delta`
_ONLY_IN_CHATS = ("total_tokens", "completion_tokens_details", "prompt_tokens_details")


class MessagesExchange(Exchange):
    """If it `is_native`, the upstream is asked in this dialect, and its own blocks are kept."""

    def __init__(self, reader: Reader, request: Request, *, is_native: bool) -> None:
        with NAMES.in_errors():
            super().__init__(reader, request)
        self._is_native = is_native
        self._head: Json = {
            "id": f"msg_{secrets.token_hex(12)}",
            "type": "message",
            "role": "assistant",
            "model": self._model,
        }
        self._has_begun = False
        self._blocks = Blocks()
        self._calls = ObjectCalls()
        self._of_chat: Mapping[str, Any] = {}  # the further fields of an upstream's message

    def whole(self, deltas: Iterable[Delta]) -> Json:
        events = chain.from_iterable(map(self.events, deltas))
        (last,) = (event for event in events if event["type"] == "message_delta")
        beside = {name: value for name, value in last.items() if name not in ("type", "delta")}
        return {**self._head, "content": self._blocks.done, **last["delta"], **beside}

    def events(self, delta: Delta) -> Iterator[Json]:
        if delta.extras and self._is_native:
            self._update_head(delta.extras.response)
        if delta.text or delta.item or delta.calls or delta.reply:
            yield from self._begin()  # until now, a later try could give the message its id
        if delta.text:
            kind: TextKind = "text" if delta.part == "answer" else "thinking"
            yield from self._blocks.write(kind, delta.text)
        if delta.item:
            yield from self._item(delta.item)
        if delta.extras:
            yield from self._extras(delta.extras)
        if delta.calls:
            yield from self._tool_uses(delta)
        if delta.reply:
            self.replies[0] = delta.reply
            yield from self._finish(delta.reply)

    def last_events(self, error: LogitsmithError | None) -> list[Json | bytes]:
        return [error_body(error)] if error else []

    def keep_alive_events(self) -> list[Json]:
        return [{"type": "ping"}]

    def response_id(self) -> str:
        return str(self._head["id"])

    def _update_head(self, fields: Mapping[str, Any]) -> None:
        told = {name: self._head[name] for name in _IDENTITY} if self._has_begun else {}
        self._head |= {**fields, **told}

    def _begin(self) -> Iterator[Json]:
        if not self._has_begun:
            self._has_begun = True
            unknown_yet: Json = {"content": [], "stop_reason": None, "stop_sequence": None}
            message = {**self._head, **unknown_yet, "usage": self._usage([])}
            yield {"type": "message_start", "message": message}

    def _item(self, item: Mapping[str, Any]) -> Iterator[Json]:
        """Takes one of an upstream's. A "message" says that a new text follows."""
        kind = as_text(item.get("type"))
        if kind == "message":
            yield from self._blocks.close()
            for part in objects_in(item.get("content")):  # of a remark before a JSON answer
                yield from self._blocks.write("text", as_text(part.get("text")))
                yield from self._blocks.close()
        elif kind == "thinking":
            yield from self._blocks.sign(as_text(item.get("signature")))
        elif kind.endswith("tool_use"):  # its input is a text, unless that has been withheld
            arguments = parsed_arguments(as_text(item.get("input")))
            yield from self._blocks.add_whole({**item, "input": arguments or {}})
        else:
            required = {"content": None} if kind == "compaction" else {}
            yield from self._blocks.add_whole({**required, **item})

    def _extras(self, extras: Extras) -> Iterator[Json]:
        if self._is_native:
            for citation in objects_in(extras.message.get("annotations")):
                yield from self._blocks.cite(citation)
            return
        self._of_chat = extras.message
        if refusal := as_text(extras.message.get("refusal")):
            self._head["stop_details"] = {"type": "refusal", "explanation": refusal}

    def _tool_uses(self, delta: Delta) -> Iterator[Json]:
        taken = self._calls.take(delta)
        if signatures := sealed(self._of_chat, [call for call, _ in taken]):
            yield from self._blocks.add_whole({"type": "redacted_thinking", "data": signatures})
        for call, arguments in taken:
            block = {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments}
            yield from self._blocks.add_whole({**call.extra, **block} if self._is_native else block)

    def _finish(self, reply: Reply) -> Iterator[Json]:
        yield from self._blocks.close()
        others = {name: value for name, value in self._head.items() if name not in _IDENTITY}
        others.pop("stop_reason", None)
        ending = {name: others.pop(name) for name in _IN_DELTA if name in others}
        ending |= {"stop_reason": self._stop_reason(reply), "stop_sequence": reply.stop_string}
        warnings = map(NAMES.in_notice, [*reply.warnings, *self._calls.notices])
        own = {"type": "message_delta", "delta": ending, "usage": self._usage([reply])}
        yield others | own | extension(warnings, reply)
        yield {"type": "message_stop"}

    def _stop_reason(self, reply: Reply) -> str:
        upstreams = self._head.get("stop_reason")
        if reply.finish_reason == "content_filter":
            # Claude Code shows a refusal as an error of Anthropic's, and not the halt's own words.
            is_halted = any(matches.action == "halt" for matches in reply.matches)
            return "end_turn" if is_halted and reply.text else "refusal"
        if reply.finish_reason == "length":
            is_full = (
                notices.CONTEXT_FULL in reply.warnings
                or upstreams == "model_context_window_exceeded"
            )
            return "model_context_window_exceeded" if is_full else "max_tokens"
        if self._calls.count:
            return "tool_use"
        if reply.stop_string is not None:
            return "stop_sequence"
        if self._of_chat.get("refusal"):
            return "refusal"
        return str(upstreams) if upstreams not in (None, "tool_use", "max_tokens") else "end_turn"

    def _usage(self, replies: list[Reply]) -> Json:
        """Here the input's count leaves out what was read from the cache, or written to it."""
        usage = usage_of(self.job, replies)
        cached = usage["prompt_tokens_details"].get("cached_tokens") or 0
        stored = usage.get("cache_creation_input_tokens") or 0
        counts = {
            "input_tokens": max(usage.pop("prompt_tokens") - cached - stored, 0),
            "output_tokens": usage.pop("completion_tokens"),
            "cache_read_input_tokens": cached,
            "cache_creation_input_tokens": stored,
        }
        return {name: usage[name] for name in usage if name not in _ONLY_IN_CHATS} | counts
