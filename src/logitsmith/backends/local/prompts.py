"""Checks what a user gave as a prompt, and turns it into token ids."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from logitsmith.chat.template import ChatTemplate, Message
from logitsmith.decoding.plan import Prompt
from logitsmith.errors import RequestError, blame, quote, suggestion
from logitsmith.vocab.table import TokenTable, check_text, is_id

_ROLES = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
}
_UNSUPPORTED = ("tool_calls", "function_call", "audio")


class Prompter:
    def __init__(self, vocabulary: TokenTable, context: int, width: int) -> None:
        self.template = ChatTemplate(vocabulary)
        self._vocabulary = vocabulary
        self._context = context
        self._width = width

    def chat(self, messages: object) -> Prompt:
        with blame("messages"):
            if not isinstance(messages, list | tuple) or not messages:
                example = '[{"role": "user", "content": "Hello"}]'
                raise RequestError(f"give a list such as {example}, not {quote(messages)}.")
            checked = [_message(message) for message in messages]
            self._check_size(sum(len(text) for message in checked for text in message.values()))
            return Prompt(self._checked(self._started(self.template.encode(checked))))

    def raw(self, prompt: object) -> Prompt:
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


def _message(message: object) -> Message:
    if not isinstance(message, Mapping):
        raise RequestError(f"each message has a role and content, unlike {quote(message)}.")
    role = message.get("role")
    if not isinstance(role, str) or role not in _ROLES:
        raise RequestError(f"unknown role {quote(role)}. {suggestion(role, _ROLES)}")
    if name := next(filter(message.get, _UNSUPPORTED), None):
        raise RequestError(f"{name} is not supported. Send text only.", code="unsupported")
    content = message.get("content")
    if content is None and role == "assistant":
        content = message.get("refusal") or ""
    checked = {"role": _ROLES[role], "content": _content(content)}
    checked |= {
        k: message[k] for k in ("name", "reasoning_content") if isinstance(message.get(k), str)
    }
    return {key: check_text(text) for key, text in checked.items()}


def _content(content: object) -> str:
    if isinstance(content, str):
        return content
    if not isinstance(content, Sequence):
        raise RequestError(f"content is a text or a list of text parts, not {quote(content)}.")
    return "\n".join(map(_part, content))


def _part(part: Any) -> str:
    kind = part.get("type") if isinstance(part, Mapping) else None
    if kind in ("text", "refusal") and isinstance(part.get(kind), str):
        return str(part[kind])
    if isinstance(kind, str) and kind != "text":
        raise RequestError(f"{quote(kind)} parts are not supported. Send text.", code="unsupported")
    raise RequestError(f'a part is {{"type": "text", "text": "..."}}, not {quote(part)}.')
