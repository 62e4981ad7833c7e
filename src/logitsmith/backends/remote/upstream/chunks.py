"""Reads an upstream's chunks into pieces. The text counts; logprobs are used if they fit it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from logitsmith.api.parts import Part
from logitsmith.api.replies import ToolCall
from logitsmith.backends.remote.upstream.connection import Json, cut_off, unreadable
from logitsmith.backends.remote.upstream.exchange import (
    Batch,
    Finish,
    Piece,
    StreamHandle,
    TopLogprobs,
)
from logitsmith.backends.remote.upstream.top import alternatives_in

_WORD_START = re.compile(r"(?<=\S)(?= \S)")
_LONGEST_PIECE = 128  # characters
_REASONS = {"length": "length", "model_length": "length", "content_filter": "content_filter"}
_FAILURES = ("error", "abort")


class _CallFragments(NamedTuple):
    ids: list[str]
    name: list[str]
    arguments: list[str]


class ChunkReader:
    """Reads one stream in OpenAI's format, of a chat or of a completion."""

    def __init__(self, handle: StreamHandle) -> None:
        self._handle = handle
        self._reason: str | None = None
        self._written: int | None = None
        self._calls: dict[object, _CallFragments] = {}  # by index
        self._textless: list[Json] = []  # the tokens since the last text
        self._half = ""  # of a surrogate pair

    def read(self, chunks: Iterable[Json]) -> Batch:
        try:
            return [piece for chunk in chunks for piece in self._pieces(chunk)]
        except (AttributeError, KeyError, TypeError, ValueError):
            raise unreadable() from None

    def ending(self) -> Finish:
        """Call it once the stream is over. Raises if that was too soon."""
        if self._reason is None or self._reason in _FAILURES:
            raise cut_off()
        calls = [
            ToolCall(_whole("".join(name)), _whole("".join(arguments)), "".join(ids[:1]))
            for ids, name, arguments in self._calls.values()
        ]
        top = self._textless[0].get("top_logprobs") if len(self._textless) == 1 else None
        return Finish(_REASONS.get(self._reason, "stop"), calls, top or None, self._written)

    def _pieces(self, chunk: Json) -> Iterator[Piece]:
        if usage := chunk.get("usage"):
            self._written = _count(usage, "completion_tokens")
            cached = _count(usage.get("prompt_tokens_details"), "cached_tokens")
            self._note_prompt(_count(usage, "prompt_tokens"), cached)
        elif progress := chunk.get("prompt_progress"):  # llama-server's
            self._note_prompt(_count(progress, "total"), _count(progress, "cache"))
        for choice in (chunk.get("choices") or ())[:1]:
            if reason := choice.get("finish_reason"):
                self._reason = str(reason)
            delta = choice.get("delta") or choice.get("message") or {}
            tokens = tokens_of(choice)
            thought = delta.get("reasoning_content") or delta.get("reasoning")
            answer = delta.get("content") or delta.get("refusal") or choice.get("text")
            if not (thought or answer):
                self._textless = [*self._textless[:1], *tokens]
            if thought:
                yield from self._text(thought, "reasoning", () if answer else tokens)
            if answer:
                yield from self._text(answer, "answer", () if thought else tokens)
            for call in delta.get("tool_calls") or ():
                yield self._call(call)

    def _note_prompt(self, tokens: int | None, cached: int | None) -> None:
        if tokens:
            self._handle.prompt_tokens = tokens
            self._handle.cached_tokens = cached or 0

    def _text(self, text: str, part: Part, tokens: Sequence[Json]) -> Iterable[Piece]:
        if self._half or not text.isascii():
            text = self._half + text
            self._half = text[-1] if "\ud800" <= text[-1] <= "\udbff" else ""
            text = _whole(text.removesuffix(self._half))
        tokens = [*self._textless, *tokens]
        self._textless = []
        if "".join([token["token"] for token in tokens]) == text and all(map(_is_whole, tokens)):
            return [
                Piece(t["token"], part, 1, float(t["logprob"]), _top(t), int(t.get("id", -1)))
                for t in tokens
            ]
        return words_of(text, part)

    def _call(self, call: Json) -> Piece:
        """Returns a piece with no text, since a call is judged whole."""
        function = call.get("function") or {}
        index = call.get("index")
        if index is None:  # then a fragment without a name goes on with the last call
            goes_on = bool(self._calls) and not function.get("name")
            index = len(self._calls) - 1 if goes_on else len(self._calls)
        fragments = self._calls.setdefault(index, _CallFragments([], [], []))
        arguments = function.get("arguments") or ""
        _add_fragment(fragments.ids, call.get("id"))
        _add_fragment(fragments.name, function.get("name"))
        _add_fragment(fragments.arguments, arguments)
        return Piece("", "tools", 1 + len(arguments) // 8)


def tokens_of(choice: Json) -> list[Json]:
    """Returns a choice's logprobs, as a chat has them."""
    logprobs = choice.get("logprobs") or {}
    if "tokens" not in logprobs:
        return logprobs.get("content") or []
    names = logprobs["tokens"] or ()
    numbers = logprobs.get("token_logprobs") or ()
    tops = logprobs.get("top_logprobs") or [None] * len(names)
    return [
        {"token": name, "logprob": number, "top_logprobs": top}
        for name, number, top in zip(names, numbers, tops, strict=False)
    ]


def words_of(text: str, part: Part) -> list[Piece]:
    """Cuts a text before each space, where any tokenizer would cut it too."""
    return [
        Piece(word[at : at + _LONGEST_PIECE], part)
        for word in _WORD_START.split(text)
        for at in range(0, len(word), _LONGEST_PIECE)
    ]


def _add_fragment(fragments: list[str], fragment: object) -> None:
    if not fragment:
        return
    if not isinstance(fragment, str):
        raise unreadable()
    fragments.append(fragment)


def _top(token: Json) -> TopLogprobs | None:
    top = token.get("top_logprobs")
    return top if top and isinstance(top, list | dict) else None


def _is_whole(token: Json) -> bool:
    """For a character of several tokens, llama-server gives only the last one's logprobs."""
    text = token["token"]
    if not text or token.get("logprob") is None:
        return False
    top = None if text.isascii() else _top(token)
    return not top or any(other == text for other, _, _ in alternatives_in(top))


def _whole(text: str) -> str:
    """Joins the halves of surrogate pairs, and writes U+FFFD for one that is alone."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _count(usage: object, name: str) -> int | None:
    number = usage.get(name) if isinstance(usage, dict) else None
    return number if isinstance(number, int) and number >= 0 else None
