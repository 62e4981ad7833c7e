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
from logitsmith.engines.engine import SavedCache

# In tokens.
_SPACING = 32  # near a reply's end; a rewind reads fewer than this again
_SPACING_AFTER_REWIND = 8  # since one rewind makes another likely
_SPARSE_SPACING = 256
_NEAR = 4  # reading so few again is cheaper than a checkpoint
_TAIL = 8  # of a text, which the next request often changes
# How far before a prompt's end its checkpoints lie, the furthest first: ..., 512, 256, 64, 8.
_BEFORE_PROMPT_END = (*(256 << power for power in reversed(range(16))), 64, _TAIL)


def next_position(slot: Slot, task: Task, crops_recent: bool) -> int:
    """Returns the length at which the slot should get its next checkpoint.

    An engine that `crops_recent` tokens as a rule needs checkpoints near the end only in case.
    """
    last = slot.checkpointed
    prompt = task.prompt_length
    if task.settled < len(task.tokens):  # the newest token may be rewound
        has_rewound = slot.branch >= max(prompt, last - 2 * _SPACING) and not crops_recent
        spacing = _SPACING_AFTER_REWIND if has_rewound else _SPACING
        due = max(last + spacing, task.settled)
    else:
        spacing = _SPARSE_SPACING if crops_recent else _SPACING
        due = max(last + spacing, prompt + 1)
    if slot.branch > last + _NEAR:
        due = min(due, slot.branch)
    if last < prompt:
        for distance in _BEFORE_PROMPT_END:
            if prompt - distance >= last + distance // 2:  # unless it is too close to the last
                return min(due, prompt - distance)
    return due


def is_near_end(length: int, task: Task) -> bool:
    """Whether a checkpoint of this length lies at the end of the task's prompt, or after it."""
    return length >= task.prompt_length - _TAIL


def needed(checkpoints: list[SavedCache], task: Task) -> list[SavedCache]:
    """Returns those that the running task's rewinds, or its sibling tasks, could restore."""
    # No rewind has to go further back than the last checkpoint in the settled text.
    settled = [saved.length for saved in checkpoints if saved.length <= task.settled - _TAIL]
    furthest_back = max(settled, default=0)
    near_end = [saved for saved in checkpoints if is_near_end(saved.length, task)]
    return [
        saved
        for saved in near_end
        if saved.length >= furthest_back or saved.length <= task.prompt_length
    ]


def thinned(checkpoints: list[SavedCache], task: Task) -> list[SavedCache]:
    """Returns the checkpoints without the close ones in the reply that it has grown past."""
    kept = checkpoints[:1]
    wanted = needed(checkpoints, task)
    for checkpoint in checkpoints[1:]:
        is_sparse = checkpoint.length >= kept[-1].length + _SPARSE_SPACING - _SPACING
        if checkpoint.length <= task.prompt_length or is_sparse or checkpoint in wanted:
            kept.append(checkpoint)
    return kept
