"""What a request gives back."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from logitsmith.decoding.trace import Step
from logitsmith.errors import Notice

FinishReason = Literal["stop", "length", "content_filter"]


@dataclass(frozen=True, slots=True)
class Logprob:
    """A token, its log-probability (None for a prompt's first) and the likeliest alternatives."""

    id: int
    bytes: bytes
    logprob: float | None
    top: tuple["Logprob", ...] = ()
    offset: int = 0  # where the token begins in the reply's text

    @property
    def text(self) -> str:
        return self.bytes.decode(errors="backslashreplace")


@dataclass(frozen=True, slots=True)
class Reply:
    """`token_ids` are the generated tokens that were kept, without the end token."""

    text: str
    finish_reason: FinishReason
    token_ids: list[int]
    logprobs: list[Logprob] | None
    warnings: list[Notice]
    rewinds: int


@dataclass(frozen=True, slots=True)
class Decision:
    """`probabilities` sum to 1. `coverage` is how much of the model's probability they share."""

    choice: str
    probabilities: dict[str, float]
    coverage: float
    warnings: list[Notice]


class Piece(NamedTuple):
    """Text that will never be taken back. A choice's last piece carries its whole reply."""

    choice: int
    text: str
    logprobs: list[Logprob]
    reply: Reply | None = None
    trace: tuple[Step, ...] = ()
