"""Where checkpoints lie, for models whose cache cannot be cropped.

Going back on such a model means restoring an earlier checkpoint and reading on from it. A
checkpoint costs a copy and splits a batch, so they lie only where a task is likely to return:

- shortly before a prompt's end, where the next chat turn or a regenerated reply branches off,
  and further back at growing distances, for edits;
- where a task has branched off before, or has forked into choices or options;
- in a reply: densely while a rewind is possible, and sparsely otherwise.
"""

from logitsmith.backends.local.job import Task
from logitsmith.engines.engine import State

REWIND_SPACING = 32  # tokens; a rewind reads fewer than this again
_REPLY_SPACING = 256
_NEAR = 4  # reading so few again is cheaper than a checkpoint
_BEFORE_PROMPT_END = (*(256 << power for power in reversed(range(16))), 64, 8)


def next_position(task: Task, last: int, branch: int) -> int:
    """Returns the length at which the task's slot should get its next checkpoint.

    Args:
        task: What the slot is working on.
        last: The position of the slot's last checkpoint, or 0.
        branch: Where the slot could not be cropped to, and is reading its way back to.
    """
    if may_rewind(task):
        positions = [max(last + REWIND_SPACING, task.settled)]
    else:
        positions = [max(last + _REPLY_SPACING, task.prompt_length + 1)]
    if branch > last + _NEAR:
        positions.append(branch)
    if last < task.prompt_length:
        for distance in _BEFORE_PROMPT_END:
            if (position := task.prompt_length - distance) >= last + distance // 2:
                positions.append(position)
    return min(positions)


def may_rewind(task: Task) -> bool:
    return task.settled < len(task.tokens)


def needed(checkpoints: list[State], task: Task) -> list[State]:
    """Returns the checkpoints that a rewind of the task could restore."""
    settled = sum(checkpoint.length <= task.settled for checkpoint in checkpoints)
    return checkpoints[max(0, settled - 1) :]


def thinned(checkpoints: list[State], task: Task) -> list[State]:
    """Returns the checkpoints without the dense ones in the reply that no rewind can reach."""
    kept, wanted = checkpoints[:1], needed(checkpoints, task)
    for checkpoint in checkpoints[1:]:
        is_sparse = checkpoint.length >= kept[-1].length + _REPLY_SPACING - REWIND_SPACING
        if checkpoint.length <= task.prompt_length or is_sparse or checkpoint in wanted:
            kept.append(checkpoint)
    return kept
