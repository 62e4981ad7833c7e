"""Checks what a user gave as a prompt, and turns it into token ids."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple

from logitsmith.backends.backend import Chat, Completion
from logitsmith.chat.capabilities import TemplateCapabilities
from logitsmith.chat.fields import parse_fields
from logitsmith.chat.template import ChatTemplate
from logitsmith.chat.template_messages import template_messages
from logitsmith.chat.turns import TurnWriter
from logitsmith.decoding.logits.layout import Turn
from logitsmith.errors import Notice, RequestError, blame, quote
from logitsmith.formats.markers import THOUGHT_MARKERS
from logitsmith.vocab.table import TokenTable

_TOO_LONG = "context_length_exceeded"


class Prompt(NamedTuple):
    """A prompt that fits the model."""

    ids: list[int]
    text: str | None = None  # as it was given, or as the template wrote it
    turn: Turn = Turn()
    notices: Sequence[Notice] = ()


class PromptEncoder:
    """Adds the template and the start token, and refuses what the model cannot read."""

    def __init__(self, vocabulary: TokenTable, context: int, width: int) -> None:
        self.template = ChatTemplate(vocabulary)
        self.capabilities = TemplateCapabilities(self.template, vocabulary)
        self._vocabulary = vocabulary
        self._context = context
        self._width = width

    def encode(
        self,
        given: Chat | Completion,
        max_tokens: int | None = None,
        *,
        may_think: bool = True,
        heals: bool = False,
    ) -> Prompt:
        """Returns the prompt. Of the reply's `max_tokens`, a thought may take only a share.

        `heals` is as for `TurnWriter`.
        """
        if isinstance(given, Completion):
            return self._raw(given)
        fields = parse_fields(given.fields)
        if given.messages[-1].is_prefix:
            fields = fields.model_copy(update={"continue_final_message": True})

        def room_after(prompt_length: int) -> int:
            room = self._context - len(self._start_ids) - prompt_length
            return room if max_tokens is None or max_tokens < 0 else min(max_tokens, room)

        with blame("messages"):
            messages = template_messages(given.messages)
        with blame("messages"), _blaming_long_tools(fields.tools, messages):
            self._check_size(_characters([messages, fields.tools, fields.chat_template_kwargs]))
            writer = TurnWriter(
                self.template, self.capabilities, self._vocabulary, messages, fields, heals=heals
            )
            prompt = writer.write(room_after, may_think=may_think)
            ids = self._checked(self._started(prompt.ids))
        return Prompt(ids, prompt.text, prompt.turn, prompt.notices)

    def raw_turn(self, stops: Sequence[str]) -> Turn:
        """A raw completion spares each reasoning marker of one token, unless a stop needs it."""
        spared = []
        for marker in sorted(THOUGHT_MARKERS):
            is_one_token = self._vocabulary.ids_of(marker.encode())
            if is_one_token and not any(_overlap(marker, stop) for stop in stops):
                spared.append(marker)
        return Turn(raw_markers=tuple(spared))

    def _raw(self, given: Completion) -> Prompt:
        """Encodes a text, in which control tokens count as such, or checks a list of ids."""
        with blame("prompt"):
            prompt = given.checked()
            if not isinstance(prompt, str):
                return Prompt(self._checked(prompt))
            self._check_size(len(prompt))
            ids = self._started(self._vocabulary.encoder.encode(prompt, special=True))
            return Prompt(self._checked(ids or self._start_of_document()), prompt)

    def check_room(self, tokens: int) -> None:
        if tokens > self._context:
            raise self._too_long(f"{tokens:,} tokens do")

    def _started(self, ids: list[int]) -> list[int]:
        """Puts the tokenizer's start tokens first, unless they are there."""
        start = self._start_ids
        return ids if ids[: len(start)] == start else start + ids

    @cached_property
    def _start_ids(self) -> list[int]:
        return self._vocabulary.encoder.start_ids()

    def _start_of_document(self) -> list[int]:
        """Returns a token to stand for an empty prompt: the model needs one to go on from."""
        vocabulary = self._vocabulary
        bos = vocabulary.ids_of(vocabulary.template_tokens.get("bos_token", "").encode())
        return [*bos, *sorted(vocabulary.end_ids)][:1]

    def _checked(self, ids: list[int]) -> list[int]:
        self.check_room(len(ids))
        self._vocabulary.check_ids(ids)
        if not ids:
            raise RequestError("it comes to no tokens. Give some text.")
        if max(ids) >= self._width:
            name = quote(self._vocabulary[max(ids)].text)
            raise RequestError(f"the tokenizer has {name} but the model does not. Remove it.")
        return ids

    def _check_size(self, characters: int) -> None:
        """Spares tokenizing a text that cannot fit."""
        if characters > self._context * min(self._vocabulary.longest_piece, 32):
            raise self._too_long(f"{characters:,} characters do")

    def _too_long(self, size: str) -> RequestError:
        return RequestError(
            f"{size} not fit the context of {self._context:,} tokens. Shorten the text, or raise "
            "--context if the model can read more.",
            code=_TOO_LONG,
        )


@contextmanager
def _blaming_long_tools(tools: object, messages: object) -> Iterator[None]:
    """Says when a prompt is too long mostly for its tools, which front ends add unseen."""
    try:
        yield
    except RequestError as error:
        if error.code != _TOO_LONG or _characters(tools) <= _characters(messages):
            raise
        message = f"{error} Most of it describes the request's tools, so offer fewer."
        raise RequestError(message, param="tools", code=_TOO_LONG) from None


def _characters(value: object) -> int:
    """Counts the characters of the texts in JSON data, and one for each item."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return sum(1 + _characters(item) for item in value)
    return len(value) if isinstance(value, str) else 0


def _overlap(first: str, second: str) -> bool:
    """Whether two texts can share characters where they occur in a third."""
    return _can_begin_inside(first, second) or _can_begin_inside(second, first)


def _can_begin_inside(text: str, other: str) -> bool:
    return any(text.startswith(other[at : at + len(text)]) for at in range(len(other)))
