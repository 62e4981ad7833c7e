"""The model's own chat template: messages in, text out."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Any, ClassVar, NoReturn

import jinja2
from jinja2.ext import Extension
from jinja2.nodes import Node
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from logitsmith.chat.escaping import prefixes_after_control
from logitsmith.chat.template_messages import TemplateMessage
from logitsmith.errors import RequestError
from logitsmith.vocab.table import TokenTable

QUESTION = {"role": "user", "content": "Question0"}
ANSWER = "Answer0"
# Templates differ in where they look for an assistant's reasoning.
REASONED: tuple[TemplateMessage, ...] = (
    {"content": ANSWER, "reasoning_content": "Why"},
    {"content": [{"type": "thinking", "thinking": "Why"}, {"type": "text", "text": ANSWER}]},
)
_REASONING_FIELDS = ("reasoning", "thinking")
_OWN_VARIABLES = ("messages", "tools", "add_generation_prompt")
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
        self._tokens = {"bos_token": "", "eos_token": "", **vocabulary.template_tokens}
        self._no_tools: list[None] | None = None
        if not self._turn({"content": ANSWER}):  # some loop over the tools without asking
            self._no_tools = []

    def render(
        self,
        messages: Sequence[TemplateMessage],
        *,
        opens_turn: bool = True,
        tools: Sequence[dict[str, Any]] = (),
        variables: Mapping[str, Any] | None = None,
    ) -> str:
        """Returns the prompt's text. `opens_turn` adds the start of the assistant's."""
        if (source := self._vocabulary.chat_template) is None:
            raise RequestError(
                "This model has no chat template. Send a prompt instead of messages (in Python, "
                "`complete`, or `choose` with raw=True), or load an instruction-tuned model.",
                param="messages",
                code="no_chat_template",
            )
        given = {"documents": None, **(variables or {}), **self._tokens}
        given |= {"add_generation_prompt": opens_turn, "tools": tools or self._no_tools}
        errors = []
        for variant in _with_and_without_reasoning(messages):
            try:
                return _compiled(source).render(given, messages=variant)
            except Exception as error:  # a template is a program, and can raise anything
                errors.append(error)
        raise RequestError(
            f"The model's chat template failed on these messages: {str(errors[0])[:300]}",
            param="messages",
            code="template_error",
        ) from errors[0]

    def check_variables(self, variables: Mapping[str, Any]) -> None:
        """Refuses variables that would replace what the template is given anyway."""
        for name in variables:
            if name in _OWN_VARIABLES or name in self._tokens:
                raise RequestError(f"it cannot replace {name}. Leave that out.")

    def end_of_turn(self) -> set[int]:
        """The control token that the template puts right after an answer, if there is one."""
        after = self._turn({"content": ANSWER}).partition(ANSWER)[2].lstrip()
        name = self._vocabulary.control_names.match(after)
        return set(self._control_ids(name[0])) if name else set()

    def markers(self) -> set[int]:
        """The control tokens that belong inside an assistant's turn."""
        vocabulary = self._vocabulary
        turns = (self._turn(fields).partition(ANSWER)[0] for fields in REASONED)
        names = [name for turn in turns for name in vocabulary.control_names.findall(turn)]
        written = {
            i for i in vocabulary.control_ids if _WRITTEN_AS_TEXT.fullmatch(vocabulary[i].text)
        }
        return written | {token for name in names for token in self._control_ids(name)}

    def answers_after_space(self) -> bool:
        """Whether the model learnt to begin its answer with a space."""
        opened = self.render([QUESTION]).rstrip(" ")
        ends_in_control = any(m.end() == len(opened) for m in self._names_in(opened))
        is_prefixed = ends_in_control and prefixes_after_control(self._vocabulary)
        return is_prefixed or self.puts_space_before_answer()

    def puts_space_before_answer(self) -> bool:
        return self._turn({"content": ANSWER}).partition(ANSWER)[0].endswith(" ")

    def _turn(self, answer: dict[str, Any]) -> str:
        """Returns what the template writes for an assistant's turn, after opening it."""
        with suppress(RequestError):
            opened = self.render([QUESTION])
            whole = self.render([QUESTION, {"role": "assistant", **answer}], opens_turn=False)
            shared = len(os.path.commonprefix([opened, whole]))  # noqa: RUF071 (not paths)
            for name in self._names_in(whole):
                if name.start() < shared < name.end():  # two names begin alike
                    shared = name.start()
            if ANSWER in whole:
                return whole[min(shared, whole.index(ANSWER)) :]
        return ""

    def _names_in(self, text: str) -> Iterator[re.Match[str]]:
        return self._vocabulary.control_names.finditer(text)

    def _control_ids(self, name: str) -> list[int]:
        vocabulary = self._vocabulary
        return [i for i in vocabulary.ids_of(name.encode()) if i in vocabulary.control_ids][:1]


@lru_cache(maxsize=128)
def _compiled(source: str) -> jinja2.Template:
    """Cached, since a long template takes a fifth of a second to compile."""
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True,
        lstrip_blocks=True,
        extensions=["jinja2.ext.loopcontrols", _Generation],
    )
    environment.filters["tojson"] = _to_json
    environment.globals["raise_exception"] = _refuse
    environment.globals["strftime_now"] = lambda layout: datetime.now().strftime(layout)
    return environment.from_string(source)


def _with_and_without_reasoning(
    messages: Sequence[TemplateMessage],
) -> Iterator[list[TemplateMessage]]:
    """Yields variants to try. Some templates refuse reasoning in places, and some insist on it."""
    key = "reasoning_content"
    # First under all of its names, then without it, and then with at least an empty one.
    yield [
        turn | dict.fromkeys(_REASONING_FIELDS, turn[key]) if key in turn else turn
        for turn in messages
    ]
    yield [{name: value for name, value in turn.items() if name != key} for turn in messages]
    yield [{key: ""} | turn if turn["role"] == "assistant" else turn for turn in messages]


def _to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    """Jinja's own filter escapes for HTML."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)
