"""What a request gives back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from logitsmith.api.parts import Part
from logitsmith.errors import Notice

FinishReason = Literal["stop", "length", "content_filter", "tool_calls"]


@dataclass(frozen=True, slots=True)
class Logprob:
    """One token of a reply and how likely it was.

    Attributes:
        id: The token.
        bytes: Its exact bytes. `text` has them decoded, with escapes for part of a character.
        logprob: The natural logarithm of its probability; None for an echoed prompt's first token.
        top: The likeliest tokens at its position, best first.
        offset: Where it begins in the reply's text, in characters.
    """

    id: int
    bytes: bytes
    logprob: float | None
    top: tuple["Logprob", ...] = ()
    offset: int = 0

    @property
    def text(self) -> str:
        return self.bytes.decode(errors="backslashreplace")


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A whole call to one of the offered tools.

    Attributes:
        name: The tool's.
        arguments: A JSON object that fits the tool's schema.
        id: What the message with its result gives as `tool_call_id`.
        extra: The other fields that an upstream gave it, such as a signature that it wants back.
    """

    name: str
    arguments: str
    id: str = field(compare=False)
    extra: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class RuleMatches:
    """How often one rule acted on one part of a reply.

    Attributes:
        rule: Its name. By default that is its file or field, with its number there.
        action: Its action.
        part: "reasoning", "answer" or "tools".
        count: Of its matches, also in text that was taken back.
    """

    rule: str
    action: str
    part: Part
    count: int


class Extras(NamedTuple):
    """The fields of an upstream's reply that are none of ours, by the object that has them."""

    message: Mapping[str, Any] = {}
    choice: Mapping[str, Any] = {}
    response: Mapping[str, Any] = {}


@dataclass(frozen=True, slots=True)
class Reply:
    """A finished reply.

    Attributes:
        text: The answer that the model wrote, under the rules.
        finish_reason: "stop" for an end token or a stop string, "length" for `max_tokens` or a full
            context, "tool_calls" after calls, and "content_filter" if the rules left no way on.
        token_ids: The answer's tokens, without the end token.
        logprobs: One for each of those tokens, or None if they were not asked for.
        warnings: What did not go as the request said.
        rewinds: How often the reply went back because of a rule.
        reasoning: What the model thought before it answered.
        tool_calls: The calls that it made.
        completion_tokens: How many tokens were kept, in all parts and markers.
        reasoning_tokens: How many of those are the thought's.
        stop_string: The one that ended the reply, if any did.
        upstream_tokens: How many an upstream wrote for it, kept or not. None without an upstream.
        extra: The other fields of an upstream's message, such as `refusal` and `annotations`.
        matches: The rules that acted on it, in the order in which they first did.
    """

    text: str
    finish_reason: FinishReason
    token_ids: list[int]
    logprobs: list[Logprob] | None
    warnings: list[Notice]
    rewinds: int
    reasoning: str = ""
    tool_calls: list[ToolCall] = field(default_factory=list)
    completion_tokens: int = 0
    reasoning_tokens: int = 0
    stop_string: str | None = None
    upstream_tokens: int | None = None
    extra: Mapping[str, Any] = field(default_factory=dict, repr=False)
    matches: list[RuleMatches] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Decision:
    """What `Model.choose` found.

    Attributes:
        choice: The likeliest option.
        probabilities: Each option's, scaled so that they sum to 1.
        coverage: Their sum before that. If it is low, the model would rather say something else.
        warnings: What did not go as the request said.
    """

    choice: str
    probabilities: dict[str, float]
    coverage: float
    warnings: list[Notice]


class Delta(NamedTuple):
    """Text that will never be taken back. A choice's last delta carries its whole reply."""

    choice: int
    text: str
    logprobs: list[Logprob]
    reply: Reply | None = None
    notes: tuple[Any, ...] = ()  # from the request's observers
    part: Part = "answer"  # of the reply, which the text belongs to
    calls: tuple[tuple[int, ToolCall], ...] = ()  # in the part "tools": whole ones, by their index
    token_ids: tuple[int, ...] = ()  # of its text, where they are known
    extras: Extras | None = None  # from an upstream; those of a message come after its text
    item: Mapping[str, Any] | None = None  # of an upstream that speaks the client's own dialect
