"""Writes the prompt for the assistant's next turn, and says how its reply is to be read."""

from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

from logitsmith.api.messages import Message
from logitsmith.chat import history
from logitsmith.chat.fields import ChatFields, offer_of
from logitsmith.chat.habits import Habits
from logitsmith.chat.template import ChatTemplate
from logitsmith.chat.veil import Veil
from logitsmith.decoding.logits.layout import Turn
from logitsmith.errors import Notice, RequestError, blame, quote
from logitsmith.formats.calls import CallFormat
from logitsmith.formats.families import GENERIC, HERMES
from logitsmith.formats.sections import Thought
from logitsmith.grammar.calls import compile_calls
from logitsmith.vocab.table import TokenTable

_SWITCHES = ("enable_thinking", "thinking")  # the variables with which templates turn thinking off
_KEPT_FOR_ANSWER = 16  # tokens

Opened = Literal["reasoning", "answer", "closed"] | None  # the part that a prompt ends in


class ChatPrompt(NamedTuple):
    """A conversation as the model gets it."""

    ids: list[int]
    turn: Turn
    notices: list[Notice]
    text: str


class _Way(NamedTuple):
    """One way to give a conversation to the template."""

    messages: list[Message]
    tools: list[dict[str, Any]]  # those that the template is to describe
    format: CallFormat
    several: bool  # whether that format can have several calls in a reply
    notices: list[Notice]


class TurnWriter:
    """Writes the prompt of one request."""

    def __init__(
        self,
        template: ChatTemplate,
        habits: Habits,
        vocabulary: TokenTable,
        messages: list[Message],
        fields: ChatFields,
    ) -> None:
        self._template, self._habits, self._vocabulary = template, habits, vocabulary
        self._fields, self._offer, self._veil = fields, offer_of(fields), Veil(vocabulary)
        messages, self._reasoning, self._answer = _split_prefill(messages, fields, habits.thought)
        if self._answer and self._offer.must_call:
            message = "A message cannot be continued where a call is required. Leave one out."
            raise RequestError(message, param="tool_choice")
        with blame("chat_template_kwargs"):
            template.check_variables(fields.chat_template_kwargs)
            self._variables = self._veil.hide(fields.chat_template_kwargs)
        with blame("tools"):
            self._tools = self._veil.hide(self._offer.definitions, tags=True)
        self._messages = [*map(self._hidden, messages)]

    def write(self, room_after: Callable[[int], int], *, may_think: bool = True) -> ChatPrompt:
        """`room_after` gives the most tokens that a reply can have after a prompt so long."""
        given = self._fields.reasoning_budget_tokens
        is_off = self._fields.reasoning_effort == "none" or any(
            self._variables.get(name) is False for name in _SWITCHES
        )
        if may_think and not is_off and thinking_budget(given, room_after(0)):
            prompt = self._prompt(may_think=True)
            if not prompt.turn.budget:
                return prompt
            if budget := thinking_budget(given, room_after(len(prompt.ids))):
                return prompt._replace(turn=prompt.turn._replace(budget=budget))
        return self._prompt(may_think=False)

    def _prompt(self, *, may_think: bool) -> ChatPrompt:
        """Its turn's budget only says whether the model can think (1) or not. `write` sizes it."""
        fields, thought, offer = self._fields, self._habits.thought, self._offer
        may_think = may_think and not self._answer
        variables = dict(self._variables)
        if thought and not (may_think or self._reasoning):
            variables |= dict.fromkeys(_SWITCHES, False)
        elif fields.reasoning_effort not in (None, "none"):
            wanted = dict.fromkeys(_SWITCHES, True) | {"reasoning_effort": fields.reasoning_effort}
            variables = wanted | variables
        text, way = self._render(variables)
        calls, several = None, offer.several and way.several
        if offer.callable:
            with blame("tools"):
                calls = compile_calls(way.format, offer.callable, self._vocabulary, several=several)
        text, opened = self._ending(text, may_think=may_think, may_call=bool(calls))
        turn = Turn(
            thought,
            budget=int(bool(thought) and opened in (None, "reasoning") and may_think),
            begins_in=None if opened == "closed" else opened,
            prefill=self._reasoning if opened == "reasoning" else self._answer,
            calls=calls,
            must_call=offer.must_call,
            is_inline=fields.reasoning_format == "none",
        )
        return ChatPrompt(self._veil.encode(text), turn, way.notices, self._veil.reveal(text))

    def _render(self, variables: dict[str, Any]) -> tuple[str, _Way]:
        """Renders the first way of fitting the conversation that the template takes."""
        errors = []
        for way in self._ways():
            try:
                text = self._template.render(way.messages, tools=way.tools, variables=variables)
                return text, way
            except RequestError as error:
                errors.append(error)
        raise errors[0]

    def _ways(self) -> Iterator[_Way]:
        """Yields the template's own way with tools, if it has one, and then the generic way."""
        habits, messages, tools = self._habits, self._messages, self._tools
        has_calls = any(m["role"] == "tool" or "tool_calls" in m for m in messages)
        native = habits.calls if tools or has_calls else None
        if native and (habits.describes_tools or native.format.notation == "json"):
            loses_text = any(m["content"] and "tool_calls" in m for m in messages)
            notices = [history.TEXT_DROPPED] if loses_text and not native.keeps_text else []
            fitted = history.with_native_calls(messages, native)
            way = _Way(fitted, tools, native.format, native.several, notices)
            yield self._described(way, by_template=habits.describes_tools)
        notices = [history.folded("an earlier tool call or its result")] if has_calls else []
        way = _Way(history.with_calls_as_text(messages, GENERIC), tools, GENERIC, True, notices)
        if tools and not native and habits.asks_for_hermes:
            yield self._described(way._replace(format=HERMES), by_template=True)
        yield self._described(way, by_template=False)

    def _described(self, way: _Way, *, by_template: bool) -> _Way:
        """Describes the tools, unless the template will, and folds system messages it drops."""
        messages, habits, notices = way.messages, self._habits, way.notices
        if way.tools and not by_template:
            messages = history.with_tools_described(messages, way.tools, way.format)
            way = way._replace(tools=[])
        places = [at for at, message in enumerate(messages) if message["role"] == "system"]
        if places and not (habits.shows_later_system if places[-1] else habits.shows_system):
            messages = history.with_systems_folded(messages, keeps_first=habits.shows_system)
            if any(message["role"] == "system" for message in self._messages):
                what = "a later system message" if habits.shows_system else "a system message"
                notices = [*notices, history.folded(what)]
        return way._replace(messages=messages, notices=notices)

    def _ending(self, text: str, *, may_think: bool, may_call: bool) -> tuple[str, Opened]:
        """Adds the prefill to a prompt, and the markers that lead to where the reply begins."""
        opened: Opened = None
        if thought := self._habits.thought:
            text, opened = self._through_thought(text, thought, may_think)
            if thought.answers and opened == "closed" and (self._answer or not may_call):
                text, opened = text + thought.answers[0], "answer"
        if self._answer:
            is_spaced = self._template.puts_space_before_answer() and not text.endswith(" ")
            return text + " " * is_spaced + self._veil.hide(self._answer), "answer"
        return text, opened

    def _through_thought(self, text: str, thought: Thought, may_think: bool) -> tuple[str, Opened]:
        """Opens a thought that is prefilled, and closes one that the model may not write."""
        if (opened := _opened(text, thought)) is None:
            if text.endswith(thought.closes):
                text += thought.again  # some templates leave it to the model to begin its message
            if self._reasoning or (not may_think and self._habits.marked_thought):
                text, opened = text + thought.opens, "reasoning"
        if opened != "reasoning":
            return text, opened
        text += self._veil.hide(self._reasoning)
        return (text, opened) if may_think else (text + thought.closes + thought.again, "closed")

    def _hidden(self, message: Message) -> Message:
        of_tools = message["role"] == "tool"
        hide = self._veil.hide
        return {k: hide(v, tags=of_tools or k == "tool_calls") for k, v in message.items()}


def thinking_budget(given: int | None, room: int) -> int:
    """Returns how many of a reply's tokens may go to its thought.

    >>> thinking_budget(None, 100), thinking_budget(90, 100), thinking_budget(None, 20)
    (59, 84, 0)
    """
    wanted = 3 * room // 4 - _KEPT_FOR_ANSWER if given is None else room if given < 0 else given
    return max(0, min(wanted, room - _KEPT_FOR_ANSWER))


def _opened(text: str, thought: Thought) -> Opened:
    end, closes = text.rstrip(), thought.closes.strip()
    if end.endswith(thought.opens.strip()):
        return "reasoning"
    if end.endswith(thought.answers):
        return "answer"
    # Where every message ends as a thought does, only an empty one shows that it was a thought.
    ending = thought.opens + closes + thought.again if thought.again else closes
    return "closed" if end.endswith(ending) else None


def _split_prefill(
    messages: list[Message], fields: ChatFields, thought: Thought | None
) -> tuple[list[Message], str, str]:
    """Returns the messages without one that is to be continued, and its reasoning and answer."""
    *earlier, last = messages
    if not (fields.continue_final_message or last.pop("prefix", False)):
        if not fields.add_generation_prompt:
            message = "add_generation_prompt can be false only with continue_final_message."
            raise RequestError(message, param="add_generation_prompt", code="unsupported")
        return messages, "", ""
    if last["role"] != "assistant" or "tool_calls" in last or not earlier:
        raise RequestError(
            "Only an assistant's message can be continued, after another and without tool calls. "
            f"The last message has the role {quote(last['role'])}.",
            param="continue_final_message",
        )
    reasoning, answer = last.get("reasoning_content", "") if thought else "", last["content"]
    if thought and (inline := answer.lstrip()).startswith(opens := thought.opens.strip()):
        reasoning, closed, answer = inline.removeprefix(opens).partition(thought.closes.strip())
        reasoning = reasoning.strip("\n") if closed else reasoning.lstrip("\n")
        answer = answer.lstrip()
    return earlier, reasoning, answer
