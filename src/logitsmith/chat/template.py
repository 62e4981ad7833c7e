"""The model's own chat template: messages in, token ids out."""

import json
import os
import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from typing import Any, ClassVar, NoReturn

import jinja2
from jinja2.ext import Extension
from jinja2.nodes import Node
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from logitsmith.chat.messages import Message
from logitsmith.errors import RequestError
from logitsmith.vocab.table import TokenTable

_QUESTION = {"role": "user", "content": "Question"}
_ANSWER = "Answer0"
# Templates differ in where they look for an assistant's reasoning.
_REASONED = (
    {"content": _ANSWER, "reasoning_content": "Why", "reasoning": "Why", "thinking": "Why"},
    {"content": [{"type": "thinking", "thinking": "Why"}, {"type": "text", "text": _ANSWER}]},
)
_WRITTEN_AS_TEXT = re.compile(r"[<\[]/?think(?:ing)?[>\]]", re.IGNORECASE)


class _Generation(Extension):
    """transformers' `{% generation %}` block, which only marks text for training."""

    tags: ClassVar[set[str]] = {"generation"}  # type: ignore[misc]

    def parse(self, parser: Parser) -> list[Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


class ChatTemplate:
    """Renders messages, and finds out how the model's turns look by rendering samples.

    Templates come with downloaded models, so they run in Jinja's sandbox.
    """

    def __init__(self, vocabulary: TokenTable) -> None:
        self._vocabulary = vocabulary

    def encode(self, messages: Sequence[Message]) -> list[int]:
        """Returns the prompt's tokens. The name of a control token in a message stays text."""
        vocabulary, names = self._vocabulary, self._vocabulary.control_names
        if not any(names.search(text) for message in messages for text in message.values()):
            return vocabulary.encoder.encode(self.render(messages), special=True)
        # A nonce inside each such name hides it while the template's own are found.
        nonce = secrets.token_hex(8)

        def hide(text: str) -> str:
            while names.search(text):
                text = names.sub(lambda name: name[0][0] + nonce + name[0][1:], text)
            return text

        rendered = self.render([{k: hide(v) for k, v in message.items()} for message in messages])
        ids: list[int] = []
        for position, part in enumerate(re.split(f"({names.pattern})", rendered)):
            if position % 2:
                ids += self._control_ids(part)
            elif part:
                ids += self._encode_text(part.replace(nonce, ""), after_control=position > 0)
        return ids

    def render(self, messages: Sequence[dict[str, Any]], *, opens_turn: bool = True) -> str:
        """Returns the prompt's text. `opens_turn` adds the start of the assistant's."""
        if self._vocabulary.chat_template is None:
            raise RequestError(
                "This model has no chat template. Send a prompt instead of messages (in Python, "
                "`complete`, or `choose` with raw=True), or load an instruction-tuned model.",
                param="messages",
                code="no_chat_template",
            )
        try:
            return self._compiled.render(
                {"bos_token": "", "eos_token": "", **self._vocabulary.template_tokens},
                messages=messages,
                add_generation_prompt=opens_turn,
                tools=None,
                documents=None,
            )
        except Exception as error:  # a template is a program, and can raise anything
            raise RequestError(
                f"The model's chat template failed on these messages: {str(error)[:300]}",
                param="messages",
                code="template_error",
            ) from error

    def end_of_turn(self) -> set[int]:
        """The control token that the template puts right after an answer, if there is one."""
        after = self._turn({"content": _ANSWER}).partition(_ANSWER)[2].lstrip()
        name = self._vocabulary.control_names.match(after)
        return set(self._control_ids(name[0])) if name else set()

    def markers(self) -> set[int]:
        """The control tokens that belong inside an assistant's turn."""
        vocabulary = self._vocabulary
        turns = (self._turn(fields).partition(_ANSWER)[0] for fields in _REASONED)
        names = [name for turn in turns for name in vocabulary.control_names.findall(turn)]
        written = {
            i for i in vocabulary.control_ids if _WRITTEN_AS_TEXT.fullmatch(vocabulary[i].text)
        }
        return written | {token for name in names for token in self._control_ids(name)}

    def answers_after_space(self) -> bool:
        """Whether the model learnt to begin its answer with a space."""
        opened = self.render([_QUESTION]).rstrip(" ")
        ends_in_control = any(m.end() == len(opened) for m in self._names_in(opened))
        lead = self._turn({"content": _ANSWER}).partition(_ANSWER)[0]
        return lead.endswith(" ") or (ends_in_control and self._prefixes_after_control)

    def _turn(self, answer: dict[str, Any]) -> str:
        """Returns what the template writes for an assistant's turn, after opening it."""
        with suppress(RequestError):
            opened = self.render([_QUESTION])
            whole = self.render([_QUESTION, {"role": "assistant", **answer}], opens_turn=False)
            shared = len(os.path.commonprefix([opened, whole]))  # noqa: RUF071 (not paths)
            split = (m.start() for m in self._names_in(whole) if m.start() < shared < m.end())
            if _ANSWER in whole:
                return whole[min(next(split, shared), whole.index(_ANSWER)) :]
        return ""

    def _names_in(self, text: str) -> Iterator[re.Match[str]]:
        return self._vocabulary.control_names.finditer(text)

    def _control_ids(self, name: str) -> list[int]:
        vocabulary = self._vocabulary
        return [i for i in vocabulary.ids_of(name.encode()) if i in vocabulary.control_ids][:1]

    def _encode_text(self, text: str, *, after_control: bool) -> list[int]:
        vocabulary = self._vocabulary
        if not after_control or self._prefixes_after_control:
            ids = vocabulary.encoder.encode(text, special=False)
            if vocabulary.control_ids.isdisjoint(ids):
                return ids
        return vocabulary.encode(text)

    @cached_property
    def _prefixes_after_control(self) -> bool:
        """SentencePiece tokenizers differ in whether they add a space after a control token."""
        vocabulary = self._vocabulary
        name = vocabulary[max(vocabulary.control_ids)].text
        return vocabulary.join(vocabulary.encoder.encode(f"{name}a", special=True)).endswith(b" a")

    @cached_property
    def _compiled(self) -> jinja2.Template:
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True,
            lstrip_blocks=True,
            extensions=["jinja2.ext.loopcontrols", _Generation],
        )
        environment.filters["tojson"] = _to_json
        environment.globals["raise_exception"] = _refuse
        environment.globals["strftime_now"] = lambda layout: datetime.now().strftime(layout)
        return environment.from_string(self._vocabulary.chat_template or "")


def _to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    """Jinja's own filter escapes for HTML."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)
