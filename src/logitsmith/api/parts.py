"""The parts of a reply: the model's thought, its answer, and the values in its tool calls."""

from typing import Literal, get_args

Part = Literal["reasoning", "answer", "tools"]
PARTS: tuple[Part, ...] = get_args(Part)
