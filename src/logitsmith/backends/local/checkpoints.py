"""Where checkpoints lie, for models whose cache cannot be cropped.

Going back on such a model means restoring an earlier checkpoint and reading on from it. A
checkpoint costs a copy and splits a batch, so they lie only where a task is likely to return:

- shortly before a prompt's end, where the next chat turn or a regenerated reply branches off,
  and further back at growing distances, for edits;
- where a task has branched off before, or has forked into choices or options;
- near the end of a growing reply, for rewinds and for a next turn that trims it, and sparsely in
  the rest of it.
"""

from logitsmith.backends.local.job import Task
from logitsmith.backends.local.prefixes import Slot
from logitsmith.engines.engine import State

# In tokens.
_SPACING = 32  # near a reply's end; a rewind reads fewer than this again
_SPACING_AFTER_REWIND = 8  # since one rewind makes another likely
_SPARSE_SPACING = 256
_NEAR = 4  # reading so few again is cheaper than a checkpoint
_TAIL = 8  # of a text, which the next request often changes
_BEFORE_PROMPT_END = (*(256 << power for power in reversed(range(16))), 64, _TAIL)


def next_position(slot: Slot, task: Task, crops_recent: bool) -> int:
    """Returns the length at which the slot should get its next checkpoint.

    An engine that `crops_recent` tokens as a rule needs checkpoints near the end only in case.
    """
    last, prompt = slot.checkpointed, task.prompt_length
    if task.settled < len(task.tokens):  # the newest token may be rewound
        has_rewound = slot.branch >= max(prompt, last - 2 * _SPACING) and not crops_recent
        due = max(last + (_SPACING_AFTER_REWIND if has_rewound else _SPACING), task.settled)
    else:
        due = max(last + (_SPARSE_SPACING if crops_recent else _SPACING), prompt + 1)
    if slot.branch > last + _NEAR:
        due = min(due, slot.branch)
    for distance in _BEFORE_PROMPT_END if last < prompt else ():
        if prompt - distance >= last + distance // 2:
            return min(due, prompt - distance)
    return due


def is_near_end(length: int, task: Task) -> bool:
    """Whether a checkpoint of this length lies at the end of the task's prompt, or after it."""
    return length >= task.prompt_length - _TAIL


def needed(checkpoints: list[State], task: Task) -> list[State]:
    """Returns those that the running task's rewinds, or its sibling tasks, could restore."""
    base = max((c.length for c in checkpoints if c.length <= task.settled - _TAIL), default=0)
    at_end = (c for c in checkpoints if is_near_end(c.length, task))
    return [c for c in at_end if c.length >= base or c.length <= task.prompt_length]


def thinned(checkpoints: list[State], task: Task) -> list[State]:
    """Returns the checkpoints without the close ones in the reply that it has grown past."""
    kept, wanted = checkpoints[:1], needed(checkpoints, task)
    for checkpoint in checkpoints[1:]:
        is_sparse = checkpoint.length >= kept[-1].length + _SPARSE_SPACING - _SPACING
        if checkpoint.length <= task.prompt_length or is_sparse or checkpoint in wanted:
            kept.append(checkpoint)
    return kept
