"""What a request gives back."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from logitsmith.decoding.trace import Step
from logitsmith.errors import Notice

FinishReason = Literal["stop", "length", "content_filter"]
Part = Literal["answer"]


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
class Reply:
    """A finished reply.

    Attributes:
        text: What the model wrote, under the rules.
        finish_reason: "stop" for an end token or a stop string, "length" for `max_tokens` or a full
            context, and "content_filter" if the rules left no way to go on.
        token_ids: The generated tokens that were kept, without the end token.
        logprobs: One for each of those tokens, or None if they were not asked for.
        warnings: What did not go as the request said.
        rewinds: How often the reply went back because of a rule.
    """

    text: str
    finish_reason: FinishReason
    token_ids: list[int]
    logprobs: list[Logprob] | None
    warnings: list[Notice]
    rewinds: int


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
    trace: tuple[Step, ...] = ()
    part: Part = "answer"  # of the reply, which the text belongs to
