"""Token sequences that the model has read, in a slot or swapped out of one."""

from dataclasses import dataclass, field

from logitsmith.arrays import Ids
from logitsmith.backends.local.job import LocalJob, Task
from logitsmith.engines.engine import SavedCache


@dataclass(eq=False, slots=True)
class Prefix:
    """Tokens that the model has read, with their checkpoints in ascending order."""

    buffer: Ids
    length: int = 0
    last_used: int = 0  # by a clock that counts requests
    checkpoints: list[SavedCache] = field(default_factory=list)
    owner: str = ""  # of the job that it was read for
    opening: bytes = b""  # its first tokens, by which it is found once it is swapped out

    @property
    def tokens(self) -> Ids:
        return self.buffer[: self.length]

    def shared_with(self, tokens: Ids, owner: str) -> int:
        """Returns how many of the first tokens it has, and may give to this owner's task."""
        return common_length(self.tokens, tokens) if owner == self.owner else 0

    def checkpoint_for(self, length: int) -> SavedCache | None:
        """Returns the last checkpoint that is no longer than `length`."""
        for checkpoint in reversed(self.checkpoints):
            if checkpoint.length <= length:
                return checkpoint
        return None


@dataclass(eq=False, slots=True)
class Slot(Prefix):
    """A prefix in one of the engine's caches, and the task that is extending it."""

    index: int = 0
    work: tuple[LocalJob, Task] | None = None
    checkpointed: int = 0  # where its last checkpoint was due, even if there was no room for it
    settled: int = 0  # how many of its tokens the task could not take back, when it last got logits
    branch: int = 0  # the length that it last had to read its way back to

    def cut(self, length: int) -> None:
        """Notes that the engine now holds only the first `length` tokens."""
        self.length = length
        self.checkpoints = [saved for saved in self.checkpoints if saved.length <= length]
        self.checkpointed = self.checkpoints[-1].length if self.checkpoints else 0


def common_length(first: Ids, second: Ids) -> int:
    """Returns the length of the longest common prefix."""
    length = min(len(first), len(second))
    if not length:
        return 0
    differs = first[:length] != second[:length]
    at = int(differs.argmax())
    return at if differs[at] else length
