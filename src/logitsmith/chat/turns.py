"""Writes the prompt for the assistant's next turn, and says how its reply is to be read."""

from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

from logitsmith.chat import history
from logitsmith.chat.capabilities import TemplateCapabilities
from logitsmith.chat.escaping import TokenEscaper
from logitsmith.chat.fields import ChatFields, offered_tools
from logitsmith.chat.template import ChatTemplate
from logitsmith.chat.template_messages import TemplateMessage
from logitsmith.decoding.logits.layout import Turn
from logitsmith.errors import Notice, RequestError, blame, quote
from logitsmith.formats.calls import CallFormat
from logitsmith.formats.families import GENERIC, HERMES
from logitsmith.formats.sections import Thought
from logitsmith.grammar.calls import compile_calls
from logitsmith.vocab.table import TokenTable

_SWITCHES = ("enable_thinking", "thinking")  # the variables with which templates turn thinking off
_KEPT_FOR_ANSWER = 16  # tokens

# The part that a prompt ends in. "closed" is just after a thought, and None is before any part.
Opened = Literal["reasoning", "answer", "closed"] | None


class ChatPrompt(NamedTuple):
    """A conversation as the model gets it."""

    ids: list[int]
    turn: Turn
    notices: list[Notice]
    text: str


class _TemplateInput(NamedTuple):
    """One way to give a conversation to the template."""

    messages: list[TemplateMessage]
    tools: list[dict[str, Any]]  # those that the template is to describe
    format: CallFormat
    several: bool  # whether that format can have several calls in a reply
    notices: list[Notice]


class TurnWriter:
    """Writes the prompt of one request."""

    def __init__(
        self,
        template: ChatTemplate,
        capabilities: TemplateCapabilities,
        vocabulary: TokenTable,
        messages: list[TemplateMessage],
        fields: ChatFields,
        *,
        heals: bool = False,
    ) -> None:
        """If it `heals`, a prefill's last space is left to the model, as in `Turn.lacks_space`."""
        self._heals = heals
        self._template = template
        self._capabilities = capabilities
        self._vocabulary = vocabulary
        self._fields = fields
        self._offered = offered_tools(fields)
        self._escaper = TokenEscaper(vocabulary)
        # The prefill is the beginning of the reply, if the client has written one.
        self._prefilled_thought = ""
        self._prefilled_answer = ""
        if fields.continue_final_message:
            _check_continuable(messages)
            *messages, last = messages
            self._prefilled_thought, self._prefilled_answer = _prefill(last, capabilities.thought)
        elif not fields.add_generation_prompt:
            message = "add_generation_prompt can be false only with continue_final_message."
            raise RequestError(message, param="add_generation_prompt", code="unsupported")
        if self._prefilled_answer and self._offered.must_call:
            message = "A message cannot be continued where a call is required. Leave one out."
            raise RequestError(message, param="tool_choice")
        with blame("chat_template_kwargs"):
            template.check_variables(fields.chat_template_kwargs)
            self._variables = self._escaper.escape(fields.chat_template_kwargs)
        with blame("tools"):
            self._tools = self._escaper.escape(self._offered.definitions, tags=True)
        self._messages = list(map(self._escaped, messages))

    def write(self, room_after: Callable[[int], int], *, may_think: bool = True) -> ChatPrompt:
        """Returns the prompt, which lets the model think only if there is room for that.

        `room_after` gives the most tokens that a reply can have after a prompt so long.
        """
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
        thought = self._capabilities.thought
        may_think = may_think and not self._prefilled_answer
        text, rendered = self._render(self._variables_for(may_think=may_think))
        calls = None
        if tools := self._offered.callable:
            several = self._offered.several and rendered.several
            with blame("tools"):
                calls = compile_calls(rendered.format, tools, self._vocabulary, several=several)
        text, opened = self._with_ending(text, may_think=may_think, may_call=bool(calls))
        can_think = bool(thought) and opened in (None, "reasoning") and may_think
        turn = Turn(
            thought,
            budget=int(can_think),
            begins_in=None if opened == "closed" else opened,
            prefill=self._prefilled_thought if opened == "reasoning" else self._prefilled_answer,
            calls=calls,
            must_call=self._offered.must_call,
            is_inline=self._fields.reasoning_format == "none",
        )
        if self._heals and turn.prefill.endswith(" ") and text.endswith(" "):
            text = text.removesuffix(" ")
            turn = turn._replace(lacks_space=True)
        ids = self._escaper.encode(text)
        return ChatPrompt(ids, turn, rendered.notices, self._escaper.unescape(text))

    def _variables_for(self, *, may_think: bool) -> dict[str, Any]:
        """Returns the client's variables for the template, with those that steer its thinking."""
        variables: dict[str, Any] = self._variables
        effort = self._fields.reasoning_effort
        if self._capabilities.thought and not (may_think or self._prefilled_thought):
            return variables | dict.fromkeys(_SWITCHES, False)
        if effort not in (None, "none"):
            return dict.fromkeys(_SWITCHES, True) | {"reasoning_effort": effort} | variables
        return variables

    def _render(self, variables: dict[str, Any]) -> tuple[str, _TemplateInput]:
        """Renders the first input that the template takes, and returns that input too."""
        errors = []
        for tried in self._inputs():
            try:
                text = self._template.render(tried.messages, tools=tried.tools, variables=variables)
                return text, tried
            except RequestError as error:
                errors.append(error)
        raise errors[0]

    def _inputs(self) -> Iterator[_TemplateInput]:
        """Yields the input with calls in the template's own format, and then with generic ones."""
        capabilities = self._capabilities
        messages = self._messages
        tools = self._tools
        has_calls = any(turn["role"] == "tool" or "tool_calls" in turn for turn in messages)
        native = capabilities.calls if tools or has_calls else None
        if native and (capabilities.describes_tools or native.format.notation == "json"):
            has_remark = any(turn["content"] and "tool_calls" in turn for turn in messages)
            own = _TemplateInput(
                history.with_native_calls(messages, native),
                tools,
                native.format,
                several=native.several,
                notices=[history.TEXT_DROPPED] if has_remark and not native.keeps_text else [],
            )
            yield self._fitted(own, template_describes_tools=capabilities.describes_tools)
        generic = _TemplateInput(
            history.with_calls_as_text(messages, GENERIC),
            tools,
            GENERIC,
            several=True,
            notices=[history.folded("an earlier tool call or its result")] if has_calls else [],
        )
        if tools and not native and capabilities.asks_for_hermes:
            yield self._fitted(generic._replace(format=HERMES), template_describes_tools=True)
        yield self._fitted(generic, template_describes_tools=False)

    def _fitted(self, given: _TemplateInput, *, template_describes_tools: bool) -> _TemplateInput:
        """Describes the tools, unless the template will, and folds system messages it drops."""
        messages = given.messages
        tools = given.tools
        notices = list(given.notices)
        if tools and not template_describes_tools:
            messages = history.with_tools_described(messages, tools, given.format)
            tools = []
        if self._would_drop_system(messages):
            keeps_first = self._capabilities.shows_system
            messages = history.with_systems_folded(messages, keeps_first=keeps_first)
            if any(message["role"] == "system" for message in self._messages):
                what = "a later system message" if keeps_first else "a system message"
                notices.append(history.folded(what))
        return given._replace(messages=messages, tools=tools, notices=notices)

    def _would_drop_system(self, messages: list[TemplateMessage]) -> bool:
        if any(message["role"] == "system" for message in messages[1:]):
            return not self._capabilities.shows_later_system
        return messages[0]["role"] == "system" and not self._capabilities.shows_system

    def _with_ending(self, text: str, *, may_think: bool, may_call: bool) -> tuple[str, Opened]:
        """Adds the prefill to a prompt, and the markers that lead to where the reply begins."""
        opened: Opened = None
        if thought := self._capabilities.thought:
            text, opened = self._through_thought(text, thought, may_think)
            if thought.answers and opened == "closed" and (self._prefilled_answer or not may_call):
                text += thought.answers[0]
                opened = "answer"
        if not self._prefilled_answer:
            return text, opened
        if self._template.puts_space_before_answer() and not text.endswith(" "):
            text += " "
        return text + self._escaper.escape(self._prefilled_answer), "answer"

    def _through_thought(self, text: str, thought: Thought, may_think: bool) -> tuple[str, Opened]:
        """Opens a thought that is prefilled, and closes one that the model may not write."""
        opened = _opened(text, thought)
        if opened is None:
            if text.endswith(thought.closes):
                text += thought.again  # some templates leave it to the model to begin its message
            if self._prefilled_thought or (not may_think and self._capabilities.marked_thought):
                text += thought.opens
                opened = "reasoning"
        if opened != "reasoning":
            return text, opened
        text += self._escaper.escape(self._prefilled_thought)
        if may_think:
            return text, "reasoning"
        return text + thought.closes + thought.again, "closed"

    def _escaped(self, message: TemplateMessage) -> TemplateMessage:
        """In calls and their results, tags such as `</tool_call>` are escaped too."""
        is_result = message["role"] == "tool"
        return {
            key: self._escaper.escape(value, tags=is_result or key == "tool_calls")
            for key, value in message.items()
        }


def thinking_budget(given: int | None, room: int) -> int:
    """Returns how many of a reply's tokens may go to its thought.

    >>> thinking_budget(None, 100), thinking_budget(90, 100), thinking_budget(None, 20)
    (59, 84, 0)
    """
    if given is None:
        wanted = 3 * room // 4 - _KEPT_FOR_ANSWER
    elif given < 0:
        wanted = room
    else:
        wanted = given
    return max(0, min(wanted, room - _KEPT_FOR_ANSWER))


def _opened(text: str, thought: Thought) -> Opened:
    """Returns the part that a rendered prompt ends in."""
    end = text.rstrip()
    if end.endswith(thought.opens.strip()):
        return "reasoning"
    if end.endswith(thought.answers):
        return "answer"
    closes = thought.closes.strip()
    # Where every message ends as a thought does, only an empty one shows that it was a thought.
    ending = thought.opens + closes + thought.again if thought.again else closes
    return "closed" if end.endswith(ending) else None


def _check_continuable(messages: list[TemplateMessage]) -> None:
    last = messages[-1]
    if last["role"] != "assistant" or "tool_calls" in last or len(messages) == 1:
        raise RequestError(
            "Only an assistant's message can be continued, after another and without tool calls. "
            f"The last message has the role {quote(last['role'])}.",
            param="continue_final_message",
        )


def _prefill(message: TemplateMessage, thought: Thought | None) -> tuple[str, str]:
    """Returns the thought and the answer of a message that is to be continued."""
    content = message["content"]
    if thought is None:
        return "", content
    opens = thought.opens.strip()
    if not content.lstrip().startswith(opens):
        return message.get("reasoning_content", ""), content
    after_opening = content.lstrip().removeprefix(opens)
    reasoning, closer, answer = after_opening.partition(thought.closes.strip())
    reasoning = reasoning.strip("\n") if closer else reasoning.lstrip("\n")
    return reasoning, answer.lstrip()
