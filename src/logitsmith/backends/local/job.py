"""The units of work that the scheduler runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from logitsmith.arrays import Ids, Logits
from logitsmith.decoding.reply import Piece
from logitsmith.errors import LogitsmithError

Event = Piece | LogitsmithError | None  # a job's last event is an error, or None for success
Emit = Callable[[Event], None]


class Task(Protocol):
    """A token sequence whose logits are wanted from position `wanted` on.

    After `take`, the tokens before `wanted` must be ones that the engine was already given, so
    that a rewind is only ever a crop.
    """

    @property
    def tokens(self) -> Ids: ...

    @property
    def wanted(self) -> int: ...

    @property
    def prompt_length(self) -> int:
        """How many of the tokens are the prompt."""

    @property
    def settled(self) -> int:
        """How many of the tokens no rewind can take back."""

    def take(self, rows: Logits, emit: Emit) -> Sequence["Task"]:
        """Receives the next wanted rows, and returns the tasks that go on: itself, others, none."""


@dataclass(eq=False)
class Job:
    """One request. `emit` is called on the engine's thread and must not block."""

    tasks: Sequence[Task]
    prompt_tokens: int
    repeatable: bool = False  # it runs alone, on empty caches
    emit: Emit = field(default=lambda event: None)
    cached_tokens: int = 0  # of the prompts
    first_logits_at: float | None = None  # by time.monotonic
    started_tasks: int = 0
    open_tasks: int = 0
    is_over: bool = False

    def cancel(self) -> None:
        """From any thread. The job's work stops before the next step."""
        self.is_over = True

    def end(self, error: LogitsmithError | None = None) -> None:
        if not self.is_over:
            self.is_over = True
            self.emit(error)
