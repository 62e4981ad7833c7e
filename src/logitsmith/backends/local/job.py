"""The units of work that the scheduler runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from logitsmith.arrays import Ids, Logits
from logitsmith.backends.backend import Emit, Job
from logitsmith.decoding.speculation.drafter import Draft


class Task(Protocol):
    """A token sequence whose logits are wanted from position `wanted` on.

    `take` may change the tokens from `settled` on. The engine reads again from the first change.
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

    @property
    def draft(self) -> Draft:
        """A guess at its next tokens. `take` may also get the rows after some of them."""

    def take(self, rows: Logits, emit: Emit) -> "Following":
        """Receives the next wanted rows, and returns the tasks that go on: itself, others, none."""


class Paused(NamedTuple):
    """A task that needs no slot until a user's detector has answered.

    Attributes:
        wait: Blocks until then.
        resume: Goes on, and returns what `take` would.
    """

    wait: Callable[[], None]
    resume: Callable[[Emit], "Following"]


Following = Sequence[Task | Paused]


@dataclass(eq=False)
class LocalJob(Job):
    """A job as tasks. It begins with one for each prompt, and ends when none is left."""

    tasks: Sequence[Task]
    repeatable: bool  # it runs alone, on empty caches
    started_tasks: int = 0
    open_tasks: int = 0
    cache_owner: str = ""  # as in its `Request`
