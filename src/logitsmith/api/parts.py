"""What a scope can name: the parts of a reply, and the kinds of text in its answer."""

from typing import Literal, get_args

# The model's thought, its answer, and the values in its tool calls.
Part = Literal["reasoning", "answer", "tools"]
PARTS: tuple[Part, ...] = get_args(Part)

TextKind = Literal["prose", "code", "links"]
TEXT_KINDS: tuple[TextKind, ...] = get_args(TextKind)

ScopeName = Part | TextKind
Scope = tuple[ScopeName, ...]
SCOPE_NAMES: Scope = PARTS + TEXT_KINDS
