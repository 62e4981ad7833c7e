"""OpenAI's Responses route, for a client that speaks that dialect itself."""

import json
from collections.abc import Iterator

from logitsmith.api.replies import ToolCall
from logitsmith.backends.remote.upstream.chunks import ChunkReader
from logitsmith.backends.remote.upstream.connection import Json
from logitsmith.backends.remote.upstream.exchange import (
    Finish,
    Item,
    Piece,
    RequestStyle,
    StreamHandle,
    UpstreamRequest,
)

_LEAST_TOKENS = 16  # the route refuses a lower limit
_ENDINGS = ("response.completed", "response.incomplete")
_REASONS = {"max_output_tokens": "length", "content_filter": "content_filter"}
_USAGE_NAMES = {"input_tokens": "prompt_tokens", "output_tokens": "completion_tokens"}
# The client runs these, or answers them. The upstream has run any other tool itself.
_CLIENTS_ITEMS = (
    "function_call",
    "custom_tool_call",
    "computer_call",
    "local_shell_call",
    "apply_patch_call",
    "mcp_approval_request",
)
_ABOUT_ITEM = ("id", "call_id", "type", "status")
_BUILT_HERE = ("output", "output_text", "usage", "status", "error", "incomplete_details")


def trial_fields(question: str) -> Json:
    return {"input": question, "store": False}


def body_for(request: UpstreamRequest, style: RequestStyle) -> Json:
    """Returns the client's own body. `request.messages` are the turns that we add to its input."""
    body = {**request.fields, "model": request.model}
    if request.messages:
        given = body.get("input") or []
        items = [{"role": "user", "content": given}] if isinstance(given, str) else given
        body["input"] = [*items, *request.messages]
    if request.max_tokens not in (None, body.get("max_output_tokens")):
        body["max_output_tokens"] = max(request.max_tokens or 0, _LEAST_TOKENS)
    return body


class ResponsesReader(ChunkReader):
    """Reads one stream of that route. A message's text comes in pieces, and all else whole."""

    def __init__(self, handle: StreamHandle) -> None:
        super().__init__(handle)
        self._calls_made: list[ToolCall] = []
        self._has_text = False  # whether the open message has had deltas

    def ending(self) -> Finish:
        return super().ending()._replace(calls=self._calls_made)

    def _pieces(self, chunk: Json) -> Iterator[Piece]:
        kind = chunk.get("type")
        if chunk.get("object") == "response":  # it was not streamed
            yield Item("response", _head_of(chunk)).as_piece()
            for item in chunk["output"]:
                yield from self._begin_item(item)
                yield from self._end_item(item)
            self._end_response(chunk)
        elif kind == "response.created":
            yield Item("response", _head_of(chunk["response"])).as_piece()
        elif kind == "response.output_item.added":
            yield from self._begin_item(chunk["item"])
        elif kind == "response.output_text.delta":
            self._has_text = True
            yield from self._text(chunk["delta"], "answer", chunk.get("logprobs") or ())
        elif kind == "response.output_item.done":
            yield from self._end_item(chunk["item"])
        elif kind in _ENDINGS:
            self._end_response(chunk["response"])
        elif "delta" in chunk:  # of an item that is taken whole; the upstream is still at work
            yield Piece("", "tools")

    def _begin_item(self, item: Json) -> Iterator[Piece]:
        if item["type"] == "message":
            self._has_text = False
            head = {name: value for name, value in item.items() if name != "content"}
            yield Item("message", head).as_piece()
        elif item["type"] != "reasoning" and not _is_for_client(item):
            self._handle.has_run_tool = True

    def _end_item(self, item: Json) -> Iterator[Piece]:
        if item["type"] == "message":
            if not self._has_text:
                for part in item["content"]:
                    yield from self._text(part.get("text") or "", "answer", ())
            yield Item("whole message", item).as_piece()
        elif item["type"] == "reasoning":
            yield Item("thought", item).as_piece()
        elif _is_for_client(item):
            self._calls_made.append(_as_call(item))
        else:
            yield Item("hosted tool", item).as_piece()

    def _end_response(self, response: Json) -> None:
        usage = response.get("usage") or {}
        self._note_usage({_in_chats(name): value for name, value in usage.items()})
        self._handle.response = _head_of(response)
        why = (response.get("incomplete_details") or {}).get("reason")
        is_complete = response.get("status") != "incomplete"
        self._reason = "stop" if is_complete else _REASONS.get(str(why), "length")


def _is_for_client(item: Json) -> bool:
    """A shell or a search for tools is the client's unless it says otherwise."""
    if item["type"] == "shell_call":
        return (item.get("environment") or {}).get("type") in (None, "local")
    return item["type"] in _CLIENTS_ITEMS or item.get("execution") == "client"


def _as_call(item: Json) -> ToolCall:
    """A call that is no function's has its type as its name, and all else as its arguments."""
    extra = dict(item)
    call_id = str(item.get("call_id") or "")
    if item["type"] in ("function_call", "custom_tool_call"):
        extra.pop("call_id", None)
        text = extra.pop("arguments" if item["type"] == "function_call" else "input")
        return ToolCall(str(extra.pop("name")), str(text), call_id, extra)
    about = {name: extra.pop(name) for name in _ABOUT_ITEM if name in extra}
    return ToolCall(item["type"], json.dumps(extra, ensure_ascii=False), call_id, about)


def _head_of(response: Json) -> Json:
    return {name: value for name, value in response.items() if name not in _BUILT_HERE}


def _in_chats(name: str) -> str:
    """Returns the name that a count, or the details of one, has in a chat's `usage`."""
    count = name.removesuffix("_details")
    return _USAGE_NAMES.get(count, count) + name.removeprefix(count)
