"""The units of work that the scheduler runs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from logitsmith.arrays import Ids, Logits
from logitsmith.backends.backend import Emit, Job
from logitsmith.decoding.logits.step import Step
from logitsmith.decoding.speculation.drafter import Draft
from logitsmith.grammar.parallel import ParallelMasks


class Task(ABC):
    """A token sequence whose logits are wanted from position `wanted` on.

    `take` may change the tokens from `settled` on. The engine reads again from the first change.

    Attributes:
        prompt_length: How many of the tokens are the prompt.
        settled: How many of them no rewind can take back.
        is_unfinished: Whether its last token has only been drawn, and `finish` is due.
    """

    tokens: Ids
    wanted: int
    prompt_length: int
    settled: int
    is_unfinished = False

    def draft(self) -> Draft:
        """Guesses its next tokens. `take` may then also get the rows after some of them."""
        return Draft()

    def ask_shortlist(self, rows: Logits, step: Step) -> None:  # noqa: B027 (it is optional)
        """May leave to a step its pass over the rows that `take` is about to get."""

    def ask_draw(self, step: Step) -> None:  # noqa: B027 (it is optional)
        """May leave its next draw to that step, once the shortlists have been found."""

    @abstractmethod
    def take(self, rows: Logits, emit: Emit, *, may_defer: bool = False) -> "Following":
        """Receives the next wanted rows, and returns the tasks that go on: itself, others, none.

        If it `may_defer`, it may only draw its next token, and then `is_unfinished`.
        """

    def finish(self, emit: Emit, masks: ParallelMasks) -> "Following":
        """Does the rest of a deferred `take`, while the engine reads its token.

        It may ask `masks` for one that its next draw needs.
        """
        return (self,)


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
