"""Reads an upstream's chunks into pieces. The text counts; logprobs are used if they fit it."""

import re
from collections.abc import Iterable, Iterator, Sequence

from logitsmith.api.parts import Part
from logitsmith.backends.remote.upstream.call_fragments import CallFragments, whole_text
from logitsmith.backends.remote.upstream.connection import Json
from logitsmith.backends.remote.upstream.exchange import (
    Batch,
    Finish,
    Piece,
    StreamHandle,
    TopLogprobs,
)
from logitsmith.backends.remote.upstream.extras import OTHER_PARTS
from logitsmith.backends.remote.upstream.failures import cut_off, unreadable
from logitsmith.backends.remote.upstream.top import alternatives_in

_WORD_START = re.compile(r"(?<=\S)(?= \S)")
_LONGEST_PIECE = 128  # characters
_REASONS = {"length": "length", "model_length": "length", "content_filter": "content_filter"}
_FAILURES = ("error", "abort", "aborted", "insufficient_system_resource")


class ChunkReader:
    """Reads one stream in OpenAI's format, of a chat or of a completion."""

    def __init__(self, handle: StreamHandle) -> None:
        self._handle = handle
        self._reason: str | None = None
        self._written: int | None = None
        self._calls = CallFragments()
        self._textless: list[Json] = []  # the tokens since the last text
        self._half = ""  # of a surrogate pair

    def read(self, chunks: Iterable[Json]) -> Batch:
        try:
            return [piece for chunk in chunks for piece in self._pieces(chunk)]
        except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
            raise unreadable() from None

    def ending(self) -> Finish:
        """Call it once the stream is over. Raises if that was too soon."""
        if self._reason is None or self._reason in _FAILURES:
            raise cut_off()
        calls = self._calls.whole_calls()
        top = self._textless[0].get("top_logprobs") if len(self._textless) == 1 else None
        self._handle.is_cut = self._reason in _REASONS
        return Finish(_REASONS.get(self._reason, "stop"), calls, top or None, self._written)

    def _pieces(self, chunk: Json) -> Iterator[Piece]:
        extras = self._handle.extras
        extras.note_chunk(chunk)
        if usage := chunk.get("usage"):
            self._note_usage(usage)
        elif progress := chunk.get("prompt_progress"):  # llama-server's
            self._note_prompt(_count(progress, "total"), _count(progress, "cache"))
        for choice in (chunk.get("choices") or ())[:1]:
            if reason := choice.get("finish_reason"):
                self._reason = str(reason)
            delta = choice.get("delta") or choice.get("message") or {}
            extras.note_choice(choice)
            extras.note_delta(delta)
            tokens = tokens_of(choice) if choice.get("logprobs") else ()
            thought, answer = self._texts_in(delta)
            answer = answer or choice.get("text") or ""
            if not (thought or answer):
                self._textless = [*self._textless[:1], *tokens]
            if thought:
                yield from self._text(thought, "reasoning", () if answer else tokens)
            if answer:
                yield from self._text(answer, "answer", () if thought else tokens)
            elif not thought and (delta.get("refusal") or delta.get("reasoning_details")):
                yield Piece("", "tools")  # it is taken whole, but counts as the upstream's work
            for call in delta.get("tool_calls") or ():
                length = self._calls.add(call)
                yield Piece("", "tools", 1 + length // 8)  # a call is judged whole

    def _texts_in(self, delta: Json) -> tuple[str, str]:
        """Returns the thought and the answer in a delta. Mistral has both as parts of `content`."""
        thought = delta.get("reasoning_content") or ""
        if not thought and delta.get("reasoning"):
            thought = delta["reasoning"]
            self._handle.extras.thought_field = "reasoning"
        content = delta.get("content") or ""
        if not isinstance(content, list):
            return thought, content
        answer = ""
        for part in content:
            if part["type"] == "thinking":
                thought += _text_of_thinking(part["thinking"])
                self._handle.extras.note_thinking_part(part)
            elif part["type"] == "text":
                answer += part["text"]
            else:
                self._handle.extras.note_delta({OTHER_PARTS: [part]})
        return thought, answer

    def _note_usage(self, usage: Json) -> None:
        self._handle.usage = dict(usage)
        self._written = _count(usage, "completion_tokens")
        cached = _count(usage.get("prompt_tokens_details"), "cached_tokens")
        self._note_prompt(_count(usage, "prompt_tokens"), cached)

    def _note_prompt(self, tokens: int | None, cached: int | None) -> None:
        if tokens:
            self._handle.prompt_tokens = tokens
            self._handle.cached_tokens = cached or 0

    def _text(self, text: str, part: Part, tokens: Sequence[Json]) -> Iterable[Piece]:
        if self._half or not text.isascii():
            text = self._half + text
            self._half = text[-1] if "\ud800" <= text[-1] <= "\udbff" else ""
            text = whole_text(text.removesuffix(self._half))
        if not (tokens or self._textless):
            return words_of(text, part)
        tokens = [*self._textless, *tokens]
        self._textless = []
        if "".join([token["token"] for token in tokens]) == text and all(map(_is_whole, tokens)):
            return [
                Piece(t["token"], part, 1, float(t["logprob"]), _top(t), int(t.get("id", -1)))
                for t in tokens
            ]
        return words_of(text, part)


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
    if 0 < len(text) <= _LONGEST_PIECE and " " not in text[1:]:  # as nearly every chunk's is
        return [Piece(text, part)]
    return [
        Piece(word[at : at + _LONGEST_PIECE], part)
        for word in _WORD_START.split(text)
        for at in range(0, len(word), _LONGEST_PIECE)
    ]


def _text_of_thinking(thinking: str | list[Json]) -> str:
    if isinstance(thinking, str):
        return thinking
    return "".join(part.get("text", "") for part in thinking)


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


def _count(usage: object, name: str) -> int | None:
    number = usage.get(name) if isinstance(usage, dict) else None
    return number if isinstance(number, int) and number >= 0 else None
