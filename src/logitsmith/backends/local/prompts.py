"""Checks what a user gave as a prompt, and turns it into token ids."""

from functools import cached_property
from typing import NamedTuple

from logitsmith.backends.backend import Chat, Completion
from logitsmith.chat.messages import parse_messages
from logitsmith.chat.template import ChatTemplate
from logitsmith.errors import RequestError, blame, quote
from logitsmith.vocab.table import TokenTable, check_text, is_id


class Prompt(NamedTuple):
    """A prompt that fits the model."""

    ids: list[int]
    text: str | None = None  # as it was given, for echo


class PromptEncoder:
    """Adds the template and the start token, and refuses what the model cannot read."""

    def __init__(self, vocabulary: TokenTable, context: int, width: int) -> None:
        self.template = ChatTemplate(vocabulary)
        self._vocabulary = vocabulary
        self._context = context
        self._width = width

    def encode(self, given: Chat | Completion) -> Prompt:
        return self._chat(given.messages) if isinstance(given, Chat) else self._raw(given.prompt)

    def _chat(self, messages: object) -> Prompt:
        with blame("messages"):
            checked = parse_messages(messages)
            self._check_size(sum(len(text) for message in checked for text in message.values()))
            return Prompt(self._checked(self._started(self.template.encode(checked))))

    def _raw(self, prompt: object) -> Prompt:
        """A text, in which control tokens count as such, or a list of ids."""
        with blame("prompt"):
            if isinstance(prompt, str):
                self._check_size(len(check_text(prompt)))
                ids = self._started(self._vocabulary.encoder.encode(prompt, special=True))
                return Prompt(self._checked(ids or self._start_of_document()), prompt)
            prompt = prompt.tolist() if hasattr(prompt, "tolist") else prompt  # numpy or torch
            if not isinstance(prompt, list | tuple) or not prompt or not all(map(is_id, prompt)):
                raise RequestError(f"give a text or a list of token ids, not {quote(prompt)}.")
            return Prompt(self._checked([int(token) for token in prompt]))

    def check_room(self, tokens: int) -> None:
        if tokens > self._context:
            raise self._too_long(f"{tokens:,} tokens do")

    def _started(self, ids: list[int]) -> list[int]:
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
            code="context_length_exceeded",
        )
