"""The structure that one request's replies can have: a thought, an answer and tool calls."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Literal, NamedTuple

from logitsmith.api.parts import Part
from logitsmith.errors import RequestError
from logitsmith.formats.sections import JsonSpec, State, Thought
from logitsmith.grammar.calls import Calls

_SPACING = ("\n\n", "\n", "")  # that a model may put before a marker


class Turn(NamedTuple):
    """What a prompt says about its reply. The default is a reply that is all answer.

    Attributes:
        thought: The model's markers, if it has any.
        budget: The tokens after which a thought is closed. With 0, none can begin.
        begins_in: The part that the prompt has opened, if any.
        prefill: The text that the prompt has of that part.
        lacks_space: Whether the prompt leaves out the prefill's last space. Words begin with their
            space, so the first token should have one, which is not returned (token healing).
        calls: The tools that may be called.
        must_call: Whether calls take the answer's place.
        is_inline: Whether the thought and its markers are returned as part of the answer.
        raw_markers: For a raw completion, the markers that rules spare. None for a chat.
    """

    thought: Thought | None = None
    budget: int = 0
    begins_in: Literal["reasoning", "answer"] | None = None
    prefill: str = ""
    lacks_space: bool = False
    calls: Calls | None = None
    must_call: bool = False
    is_inline: bool = False
    raw_markers: tuple[str, ...] | None = None

    @property
    def returns_markers(self) -> bool:
        """Whether the answer's text is all that the model writes before a call."""
        return self.is_inline or self.raw_markers is not None


class Layout:
    """A turn as a graph of states.

    Attributes:
        start: The state in which a reply begins.
        parts: Those that a reply can have.
        closer: The text that closes a thought, or "" if a rule blocks it.
        blocked: The markers that a rule keeps the model from writing.
    """

    def __init__(
        self,
        turn: Turn,
        is_blocked: Callable[[str], bool],
        json: JsonSpec | None,
        has_grammar: bool,
        skips: str,
    ) -> None:
        """Builds the graph.

        Args:
            turn: What it is for.
            is_blocked: Whether a rule names a marker.
            json: Set if the answer is JSON.
            has_grammar: Whether the answer has one. Then a marker inside it is plain text.
            skips: The characters that are dropped between a thought and the answer.
        """
        self.blocked: list[str] = []
        self.closer = ""
        self._turn = turn
        self._is_blocked = is_blocked
        self._json = json
        self._has_grammar = has_grammar
        self._thought = turn.thought or Thought("", "")
        self._triggers = self._unblocked(turn.calls.triggers if turn.calls else {})
        if turn.must_call and turn.calls and not self._triggers:
            message = "A rule bans the marker that begins a call. Drop it."
            raise RequestError(message, param="tool_choice")
        may_think = turn.thought and (turn.budget or turn.begins_in == "reasoning")
        self.parts: list[Part] = ["answer"]
        if self._triggers:
            self.parts.append("tools")
        if turn.begins_in == "answer" and turn.prefill:
            self.start = self._answer({}, "")
        elif turn.begins_in == "answer":
            self.start = self._choice({}, "", is_open=True)
        elif may_think:
            self.parts.append("reasoning")
            thinking = self._thinking(skips)
            opener = {self._thought.opens.rstrip("\n"): thinking}
            self.start = thinking if turn.begins_in else self._choice(self._unblocked(opener), "")
        else:
            self.start = self._choice({}, "")
        for marker in turn.raw_markers or ():
            if not is_blocked(marker):
                self.start.exits[marker] = self.start

    @cached_property
    def is_plain(self) -> bool:
        """Whether a reply is one section, with no marker in it."""
        return self.start.part == "answer" and not (self.start.exits or self.start.first)

    def _thinking(self, skips: str) -> State:
        thought = self._thought
        marker = thought.closes.strip("\n") + thought.again
        exits = self._unblocked({marker: self._choice({}, skips)})
        if exits:
            closes = thought.closes if "\n" in skips else thought.closes.rstrip("\n")
            self.closer = closes + thought.again
        return State(part="reasoning", exits=_spaced(exits), skips="\n")

    def _choice(self, thoughts: dict[str, State], skips: str, *, is_open: bool = False) -> State:
        """Returns the state in which the model chooses one of the `thoughts`, an answer, or calls.

        If an answer `is_open`, the prompt has its marker already.
        """
        openers = () if is_open else self._thought.answers
        if not self._triggers:  # the others begin a remark before a call
            openers = openers[:1]
        if self._turn.must_call:
            return State(first=_spaced(thoughts | self._triggers))
        if openers:
            answers = dict.fromkeys(openers, self._answer({}, ""))
            return State(first=_spaced(thoughts | answers | self._triggers))
        return self._answer(thoughts | self._triggers, skips)

    def _answer(self, first: dict[str, State], skips: str) -> State:
        first = first if self._has_grammar else _spaced(first)
        answer = State(part="answer", first=first, skips=skips, json=self._json)
        calls = self._turn.calls
        thought = self._thought
        if not (calls and self._triggers) or self._has_grammar:
            return answer
        if thought.ends:  # after it, the reply ends or begins another message
            following = dict.fromkeys(thought.answers, answer) | self._triggers
            between = State(first={thought.again: State(first=_spaced(following))}, may_end=True)
            answer.exits = {thought.ends: between}
        if not calls.leads:
            answer.exits |= _spaced(self._triggers)
        return answer

    def _unblocked(self, markers: Mapping[str, State]) -> dict[str, State]:
        blocked = [marker for marker in markers if self._is_blocked(marker)]
        self.blocked += blocked[:1]
        return {marker: then for marker, then in markers.items() if marker not in blocked}


def _spaced(markers: Mapping[str, State]) -> dict[str, State]:
    return {space + marker: then for marker, then in markers.items() for space in _SPACING}
