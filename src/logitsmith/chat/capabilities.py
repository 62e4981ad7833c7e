"""What a chat template does with thoughts, tools and odd messages, found by rendering samples."""

import json
from contextlib import suppress
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

from logitsmith.chat.template import ANSWER, QUESTION, REASONED, ChatTemplate
from logitsmith.chat.template_messages import TemplateMessage
from logitsmith.errors import RequestError
from logitsmith.formats.calls import CallFormat, Parameter, Signature, calls_in, calls_state
from logitsmith.formats.families import CALLS, GENERIC, HERMES, THINK, THOUGHTS
from logitsmith.formats.sections import JsonSpec, Place, Thought, read
from logitsmith.vocab.table import TokenTable

# The samples' texts, which no template has among its own words.
_NAME = "look_up"
_ABOUT = "Description0"
_NOTE = "Note0"
_RESULT = "Result0"
_KEYS = {"key": {"type": "string", "description": "A key."}}
_FUNCTION = {"name": _NAME, "description": _ABOUT}
_PARAMETERS = {"type": "object", "properties": _KEYS, "required": ["key"]}
_TOOLS = [{"type": "function", "function": _FUNCTION | {"parameters": _PARAMETERS}}]
_SIGNATURE = Signature(_NAME, JsonSpec(["key"]), {"key": Parameter("", lambda text: False)})
_ARGUMENTS = [{"key": "Value0"}, {"key": "Value1"}]


class NativeCalls(NamedTuple):
    """How a template takes calls in the history, and so how the model has learnt to write them.

    Attributes:
        as_text: Whether it wants arguments as JSON text, not as a dictionary.
        no_content: What it wants as the content of a message that has only calls.
        several: Whether a message can have more than one.
        keeps_text: Whether it shows the text beside them.
    """

    format: CallFormat
    as_text: bool
    no_content: str | None
    several: bool = False
    keeps_text: bool = False

    def message(self, message: TemplateMessage) -> TemplateMessage:
        """Returns a message with calls as the template wants it."""
        calls = message["tool_calls"]
        if self.as_text:
            calls = list(map(_with_arguments_as_text, calls))
        content = message["content"] if self.keeps_text else ""
        return message | {"content": content or self.no_content, "tool_calls": calls}


class TemplateCapabilities:
    """What one template can do. Each capability is found once, when it is first needed."""

    def __init__(self, template: ChatTemplate, vocabulary: TokenTable) -> None:
        self._template = template
        self._vocabulary = vocabulary

    def summary(self) -> str:
        """Says in one line which formats were found."""
        if self._vocabulary.chat_template is None:
            return "The model has no chat template."
        if self.calls:
            own = self.calls.format
        elif self.asks_for_hermes:
            own = HERMES
        else:
            own = GENERIC
        thinks = f"after {self.thought.opens.strip()!r}" if self.thought else "none"
        return f"Tool calls: {own.name} format. Thoughts: {thinks}."

    @cached_property
    def marked_thought(self) -> Thought | None:
        """The markers of a thought, if the template writes them or looks for them."""
        answers = ({"role": "assistant", **answer} for answer in REASONED)
        samples = [self._render([QUESTION, answer], opens_turn=False) for answer in answers]
        seen = "".join([self._vocabulary.chat_template or "", self._render([QUESTION]), *samples])
        for thought in THOUGHTS:
            markers = thought.opens, thought.closes, *thought.answers[:1]
            if all(marker.strip() in seen for marker in markers):
                return thought
        return None

    @cached_property
    def thought(self) -> Thought | None:
        """`marked_thought`, or else `<think>` if the vocabulary has it: the model may yet think."""
        if self.marked_thought:
            return self.marked_thought
        tags = (marker.strip().encode() for marker in (THINK.opens, THINK.closes))
        return THINK if all(map(self._vocabulary.ids_of, tags)) else None

    @cached_property
    def calls(self) -> NativeCalls | None:
        """Set if a call that the template writes is read back as the same call."""
        for as_text, no_content in product((False, True), ("", None)):
            native = NativeCalls(HERMES, as_text, no_content, keeps_text=True)
            text = self._with_calls(native, 1)
            format = next((f for f in CALLS if _read_back(f, text) == _ARGUMENTS[:1]), None)
            if format and _RESULT in text:
                several = _read_back(format, self._with_calls(native, 2)) == _ARGUMENTS
                beside = self._with_calls(native, 1, _NOTE)
                keeps_text = _NOTE in beside and bool(_read_back(format, beside))
                return NativeCalls(format, as_text, no_content, several, keeps_text)
        return None

    @cached_property
    def describes_tools(self) -> bool:
        return _ABOUT in self._render([QUESTION], tools=_TOOLS)

    @cached_property
    def asks_for_hermes(self) -> bool:
        """Whether it tells the model to call tools as the generic format does."""
        text = self._render([QUESTION], tools=_TOOLS)
        return self.describes_tools and '<tool_call>\n{"name"' in text and '"arguments"' in text

    @cached_property
    def shows_system(self) -> bool:
        return _NOTE in self._render([{"role": "system", "content": _NOTE}, QUESTION])

    @cached_property
    def shows_later_system(self) -> bool:
        first = {"role": "system", "content": _ABOUT}
        later = {"role": "system", "content": _NOTE}
        answer = {"role": "assistant", "content": ANSWER}
        text = self._render([first, QUESTION, answer, later, QUESTION])
        return _ABOUT in text and _NOTE in text

    def _with_calls(self, native: NativeCalls, count: int, text: str = "") -> str:
        """Returns what the template writes for a turn with calls, and for their results."""
        ids = [f"call0000{number}" for number in range(count)]
        calls = [
            {"id": id, "type": "function", "function": {"name": _NAME, "arguments": arguments}}
            for id, arguments in zip(ids, _ARGUMENTS, strict=False)
        ]
        turn = native.message({"role": "assistant", "content": text, "tool_calls": calls})
        results = [
            {"role": "tool", "tool_call_id": id, "name": _NAME, "content": _RESULT} for id in ids
        ]
        rendered = self._render([QUESTION, turn, *results], tools=_TOOLS)
        return rendered.rpartition(QUESTION["content"])[2]

    def _render(self, messages: list[TemplateMessage], **options: Any) -> str:
        """Returns what the template makes of a sample, or nothing if it refuses that."""
        with suppress(RequestError):
            return self._template.render(messages, **options)
        return ""


def _with_arguments_as_text(call: dict[str, Any]) -> dict[str, Any]:
    text = json.dumps(call["function"]["arguments"], ensure_ascii=False)
    return call | {"function": call["function"] | {"arguments": text}}


def _read_back(format: CallFormat, text: str) -> list[object]:
    """Returns the arguments of the sample calls that a format finds in a text."""
    starts = [text.find(trigger) for trigger in format.triggers_for([_NAME]) if trigger in text]
    if not starts:
        return []
    calls = text[min(starts) :]
    start = Place(calls_state(format, [_SIGNATURE]))
    with suppress(ValueError):
        _, sections = read(start, calls)
        return [json.loads(arguments) for _, arguments in calls_in(sections, calls)]
    return []
