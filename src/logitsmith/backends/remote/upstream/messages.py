"""Anthropic's Messages route, for a client that speaks that dialect itself."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from logitsmith.api.replies import ToolCall
from logitsmith.backends.remote.upstream.chunks import ChunkReader, words_of
from logitsmith.backends.remote.upstream.connection import Json
from logitsmith.backends.remote.upstream.exchange import (
    Finish,
    Item,
    Piece,
    RequestStyle,
    StreamHandle,
    UpstreamRequest,
)
from logitsmith.backends.remote.upstream.key import UpstreamKey

PATH = "/v1/messages"

_VERSION = "2023-06-01"
_BINDING_BETA = "thinking-binding-controls-2026-08-01"
_REASONS = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
}
_BUILT_HERE = ("content", "usage", "stop_sequence")
# For each kind of delta that adds to a text: the field that has it, in the delta and in the block.
_TEXT_FIELDS = {
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
    "compaction_delta": "content",
}


def trial_fields(question: str) -> Json:
    return {"messages": [{"role": "user", "content": question}]}


def headers_for(key: UpstreamKey, clients: Mapping[str, str], style: RequestStyle) -> Json:
    headers = {"anthropic-version": _VERSION, **clients}
    if key.value:
        headers["x-api-key"] = key.value
    if style.drops_unbound_thoughts:
        betas = [headers.get("anthropic-beta"), _BINDING_BETA]
        headers["anthropic-beta"] = ",".join(filter(None, betas))
    return headers


def body_for(request: UpstreamRequest, style: RequestStyle) -> Json:
    """Returns the client's own body. `request.messages` are the turns that we add to it."""
    body = {**request.fields, "model": request.model}
    if request.max_tokens is not None:
        body["max_tokens"] = request.max_tokens
    thinking = body.get("thinking")
    if request.messages:
        body["messages"] = _with_turns(body["messages"], request.messages)
        if isinstance(thinking, dict) and thinking.get("type") in ("adaptive", "enabled"):
            # Told to avoid a text, a model names it in its thought. A signed one cannot be edited.
            thinking = thinking | {"display": "omitted"}
    if style.drops_unbound_thoughts:
        binding = {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}
        thinking = binding | (thinking if isinstance(thinking, dict) else {"type": "adaptive"})
    if thinking:
        body["thinking"] = thinking
    return body


def _with_turns(given: Sequence[Json], added: Sequence[Mapping[str, Any]]) -> list[object]:
    """A prefill stays last, and only the assistant's turn may follow a system turn."""
    staying_last = ("assistant", "system") if added[0]["role"] == "user" else ()
    place = len(given)
    while place and given[place - 1]["role"] in staying_last:
        place -= 1
    return [*given[:place], *added, *given[place:]]


@dataclass(slots=True)
class _Block:
    """A content block that has begun, and the fragments of its texts by their field."""

    head: Json
    fragments: dict[str, list[str]] = field(default_factory=dict)

    def whole(self) -> Json:
        block = dict(self.head)
        for name, fragments in self.fragments.items():
            block[name] = (block.get(name) or "") + "".join(fragments)
        return block


class MessagesReader(ChunkReader):
    """Reads one stream of that route. Text comes in pieces, and all else whole.

    Citations cut a text into blocks, even inside a word. A rule must see across those cuts, so
    neighbouring text blocks become one message.
    """

    def __init__(self, handle: StreamHandle) -> None:
        super().__init__(handle)
        self._calls_made: list[ToolCall] = []
        self._blocks: dict[int, _Block] = {}  # the open ones, other than text
        self._texts: list[str] | None = None  # of the open message
        self._citations: list[object] = []  # of the same
        self._usage: Json = {}

    def ending(self) -> Finish:
        return super().ending()._replace(calls=self._calls_made)

    def _pieces(self, chunk: Json) -> Iterator[Piece]:
        match chunk["type"]:
            case "message":  # it was not streamed
                yield from self._begin_response(chunk)
                yield from self._end_response(chunk, chunk["usage"])
            case "message_start":
                yield from self._begin_response(chunk["message"])
            case "content_block_start":
                yield from self._begin_block(chunk["index"], chunk["content_block"])
            case "content_block_delta":
                yield from self._add(chunk["index"], chunk["delta"])
            case "content_block_stop":
                yield from self._end_block(chunk["index"])
            case "message_delta":
                beside = {name: chunk[name] for name in chunk.keys() - {"type", "delta"}}
                yield from self._end_response(beside | chunk["delta"], chunk.get("usage") or {})

    def _begin_response(self, message: Json) -> Iterator[Piece]:
        self._add_usage({**(message.get("usage") or {}), "output_tokens": None})
        self._handle.response = _head_of(message)
        yield Item("response", self._handle.response).as_piece()
        for index, block in enumerate(message.get("content") or ()):
            yield from self._begin_block(index, block)
            yield from self._end_block(index)

    def _begin_block(self, index: int, block: Json) -> Iterator[Piece]:
        if block["type"] == "text":
            self._citations += block.get("citations") or ()
            yield from self._add_text(block.get("text") or "")
            return
        self._blocks[index] = _Block(block)
        if _is_hosted(block):
            self._handle.has_run_tool = True

    def _add(self, index: int, delta: Json) -> Iterator[Piece]:
        if delta["type"] == "text_delta":
            yield from self._add_text(delta["text"])
        elif delta["type"] == "citations_delta":
            self._citations.append(delta["citation"])
        elif name := _TEXT_FIELDS.get(delta["type"]):
            self._blocks[index].fragments.setdefault(name, []).append(delta[name] or "")
            yield Piece("", "tools")  # it is taken whole, but counts as the upstream's work

    def _add_text(self, text: str) -> Iterator[Piece]:
        if not text:
            return
        if self._texts is None:
            # llama-server ends all its blocks at once, after the last of them.
            for index in [*self._blocks]:
                if self._blocks[index].head["type"] == "thinking":
                    yield from self._end_block(index)
            self._texts = []
            yield Item("message", {"type": "message"}).as_piece()
        self._texts.append(text)
        yield from self._text(text, "answer", ())

    def _end_block(self, index: int) -> Iterator[Piece]:
        if index not in self._blocks:
            return
        block = self._blocks.pop(index).whole()
        arguments = block.pop("partial_json", None)
        if block["type"] == "tool_use":
            self._calls_made.append(_as_call(block, arguments))
            return
        if block["type"] == "thinking" and not block.get("signature"):
            thought = words_of(block.get("thinking") or "", "reasoning")
            yield from (piece._replace(tokens=0) for piece in thought)
            return
        yield from self._end_message()
        if block["type"] in ("thinking", "redacted_thinking"):
            text = block.pop("thinking", None) or ""
            yield Item("signed thought", block, text).as_piece()
            return
        if "input" in block:  # it stays a text, so that all that the model wrote there is judged
            block["input"] = arguments or json.dumps(block["input"], ensure_ascii=False)
        yield Item("hosted tool" if _is_hosted(block) else "thought", block).as_piece()

    def _end_message(self) -> Iterator[Piece]:
        if self._texts is not None:
            part = {"text": "".join(self._texts), "annotations": self._citations}
            yield Item("whole message", {"type": "message", "content": [part]}).as_piece()
        self._texts = None
        self._citations = []

    def _end_response(self, fields: Json, usage: Json) -> Iterator[Piece]:
        for index in [*self._blocks]:
            yield from self._end_block(index)
        yield from self._end_message()
        self._add_usage(usage)
        self._handle.response = {**self._handle.response, **_head_of(fields)}
        self._reason = _REASONS.get(str(fields.get("stop_reason")), "stop")

    def _add_usage(self, usage: Json) -> None:
        """A later count replaces an earlier one. A chat counts cached tokens among the prompt's."""
        self._usage |= {name: count for name, count in usage.items() if count is not None}
        counts = dict(self._usage)
        cached = counts.pop("cache_read_input_tokens", 0)
        stored = counts.get("cache_creation_input_tokens", 0)
        counts["prompt_tokens"] = counts.pop("input_tokens", 0) + cached + stored
        counts["prompt_tokens_details"] = {"cached_tokens": cached}
        if "output_tokens" in counts:
            counts["completion_tokens"] = counts.pop("output_tokens")
        self._note_usage(counts)


def _is_hosted(block: Json) -> bool:
    """Whether a block, which is no text, is of a tool that the upstream runs."""
    return block["type"] not in ("compaction", "redacted_thinking", "thinking", "tool_use")


def _as_call(block: Json, streamed: str | None) -> ToolCall:
    """A call whose arguments are empty either takes none, or was cut off before them."""
    extra = {name: block[name] for name in block.keys() - {"type", "id", "name", "input"}}
    whole = json.dumps(block["input"], ensure_ascii=False) if block.get("input") else ""
    return ToolCall(str(block["name"]), streamed or whole, str(block.get("id") or ""), extra)


def _head_of(message: Json) -> Json:
    return {name: value for name, value in message.items() if name not in _BUILT_HERE}
