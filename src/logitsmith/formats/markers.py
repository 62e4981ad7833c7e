"""The tags that mark a thought, for code that does not know which family a model belongs to.

A marker may be several tags and words, as in `<|channel|>analysis<|message|>`. A tag is usually one
token. All of this is derived from `families.py`, so a new family needs only its row there.
"""

import re

from logitsmith.formats.families import THOUGHTS

# What a special token's name looks like, such as `</think>`, `<|end|>` or `[TOOL_CALLS]`.
TAG = re.compile(r"<[^<>\s]+>|\[/?[A-Z_]+\]")


def _thought_tags() -> frozenset[str]:
    tags = set()
    for thought in THOUGHTS:
        for marker in (
            thought.opens,
            thought.closes,
            *thought.answers,
            thought.ends,
            thought.again,
        ):
            tags.update(TAG.findall(marker))
    return frozenset(tags)


def _closing_tags() -> frozenset[str]:
    first_tags = (TAG.match(thought.closes.strip()) for thought in THOUGHTS)
    return frozenset(tag[0] for tag in first_tags if tag)


# The whole markers that open or close some family's thought, without the line breaks beside them.
THOUGHT_MARKERS = frozenset(
    marker.strip() for thought in THOUGHTS for marker in (thought.opens, thought.closes)
)
# Every tag that some family writes round a thought, or between a thought and its answer.
THOUGHT_TAGS = _thought_tags()
# The tags with which some family begins to close a thought.
CLOSING_TAGS = _closing_tags()
